#include <cstdio>
#include <exception>
#include <vector>

#include "saxpy.h"

int main() try {
  // The last block is only partly used, and every number is exact as a float.
  const std::size_t n = 1000003;
  std::vector<float> x(n), y(n);
  for (std::size_t i = 0; i < n; ++i) {
    x[i] = i;
    y[i] = i % 7;
  }
  saxpy(n, 3, x.data(), y.data());
  for (std::size_t i = 0; i < n; ++i) {
    if (y[i] != 3 * i + i % 7) {
      std::printf("y[%zu] is %f, not %zu\n", i, y[i], 3 * i + i % 7);
      return 1;
    }
  }
  std::printf("%zu numbers are right\n", n);
} catch (const std::exception& error) {
  std::printf("the GPU says: %s\n", error.what());
  return 1;
}
