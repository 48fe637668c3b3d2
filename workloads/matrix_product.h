#pragma once

// A matrix product, timed and checked. The factors are small whole numbers, so the right result is exact.

#include <functional>

#include "facts/smoke/smoke_run.h"

namespace ddpdoctor {

// On one core, by oneDNN. It fills in the outcome and the speeds. Call it in a child.
void multiply_on_cpu(Duration length, Product& product);

using Matrix = std::vector<float>;
Matrix random_matrix(std::size_t side, unsigned seed);
inline double operations_in(std::size_t side) { return 2.0 * static_cast<double>(side * side * side); }

// `multiply` returns the time that one product took.
void time_products(std::size_t side, Duration length, const std::function<Latency()>& multiply, Product& product);
// Sets the outcome, unless an earlier result was wrong.
void check_product(std::size_t side, const Matrix& a, const Matrix& b, const float* c, Product& product);

// The first row of `c` that is not that of a b. All are square, stored by rows, and hold small whole numbers.
std::optional<std::size_t> first_wrong_row(std::size_t side, const float* a, const float* b, const float* c);

}  // namespace ddpdoctor
