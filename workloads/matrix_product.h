#pragma once

// A matrix product, timed and checked. The factors are small whole numbers, so the right result is exact.

#include "facts/smoke/smoke_run.h"

namespace ddpdoctor {

// Each fills in the outcome and the speeds. Call them in a child.

// On one core, by oneDNN.
void multiply_on_cpu(Duration length, Product& product);
// On `product.gpu`, by cuBLAS. `limit` is for each wait on the GPU.
void multiply_on_gpu(Duration length, Duration limit, const std::string& nccl_path, Product& product);

// The first row of `c` that is not that of a b. All are square, stored by rows, and hold small whole numbers.
std::optional<std::size_t> first_wrong_row(std::size_t side, const float* a, const float* b, const float* c);

}  // namespace ddpdoctor
