#pragma once

#include <cstddef>

// Sets y to a * x + y on the GPU. Both arrays have n elements and are in host memory.
// Throws std::runtime_error if the GPU cannot do it.
void saxpy(std::size_t n, float a, const float* x, float* y);
