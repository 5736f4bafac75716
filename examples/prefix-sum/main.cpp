#include <hip/hip_runtime.h>

#include <cstdio>
#include <rocprim/block/block_scan.hpp>

constexpr unsigned count = 256;

// Writes 1, 1 + 2, 1 + 2 + 3 and so on.
__global__ void running_totals(unsigned* totals) {
  rocprim::block_scan<unsigned, count>().inclusive_scan(threadIdx.x + 1, totals[threadIdx.x]);
}

int main() {
  unsigned* totals;
  hipError_t status = hipHostMalloc(&totals, count * sizeof *totals);
  if (status == hipSuccess) {
    running_totals<<<1, count>>>(totals);
    status = hipDeviceSynchronize();
  }
  if (status != hipSuccess) {
    std::printf("the GPU says: %s\n", hipGetErrorString(status));
    return 1;
  }
  for (unsigned n = 1; n <= count; ++n) {
    if (totals[n - 1] != n * (n + 1) / 2) {
      std::printf("total %u is wrong: %u\n", n, totals[n - 1]);
      return 1;
    }
  }
  std::printf("%u totals are right\n", count);
}
