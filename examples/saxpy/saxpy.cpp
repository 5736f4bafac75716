#include "saxpy.h"

#include <stdexcept>

#ifdef __CUDACC__
#include <cuda_runtime.h>
#define GPU(name) cuda##name
#else
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#endif

namespace {

void check(GPU(Error_t) status) {
  if (status != GPU(Success)) throw std::runtime_error(GPU(GetErrorString)(status));
}

struct DeviceArray {
  explicit DeviceArray(std::size_t bytes) { check(GPU(Malloc)(&data, bytes)); }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { (void)GPU(Free)(data); }
  float* data = nullptr;
};

__global__ void kernel(std::size_t n, float a, const float* x, float* y) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

}  // namespace

void saxpy(std::size_t n, float a, const float* x, float* y) {
  if (n == 0) return;
  const std::size_t bytes = n * sizeof(float);
  const unsigned threads = 256, blocks = (n + threads - 1) / threads;
  DeviceArray device_x(bytes), device_y(bytes);
  check(GPU(Memcpy)(device_x.data, x, bytes, GPU(MemcpyHostToDevice)));
  check(GPU(Memcpy)(device_y.data, y, bytes, GPU(MemcpyHostToDevice)));
  kernel<<<blocks, threads>>>(n, a, device_x.data, device_y.data);
  check(GPU(GetLastError)());
  check(GPU(Memcpy)(y, device_y.data, bytes, GPU(MemcpyDeviceToHost)));
}
