#include "workloads/matrix_product.h"

#include <oneapi/dnnl/dnnl.h>

#include <ctime>
#include <random>

#include <fmt/format.h>

#include "workloads/floats.h"

namespace ddpdoctor {
namespace {

std::vector<double> times(const float* matrix, const std::vector<double>& vector) {
  std::vector<double> result;
  result.reserve(vector.size());
  for (std::size_t row = 0; row < vector.size(); ++row)
    result.push_back(std::inner_product(vector.begin(), vector.end(), matrix + (row * vector.size()), 0.0));
  return result;
}

Latency own_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Latency(time.tv_nsec);
}

}  // namespace

Matrix random_matrix(std::size_t side, unsigned seed) {
  std::minstd_rand random(seed);
  Matrix matrix(side * side);
  for (auto& element : matrix) element = static_cast<float>(random() % 9) - 4;
  return matrix;
}

void time_products(std::size_t side, Duration length, const std::function<Latency()>& multiply, Product& product) {
  const auto start = Clock::now();
  Latency best = Latency::max();
  int count = 0;
  for (; count < 2 || since(start) < length; ++count) best = std::min(best, multiply());
  product.flops = count * operations_in(side) / seconds(Clock::now() - start);
  product.best_flops = operations_in(side) / seconds(std::max(best, 1ns));
}

void check_product(std::size_t side, const Matrix& a, const Matrix& b, const float* c, Product& product) {
  if (product.outcome == ProductOutcome::wrong) return;
  const auto row = first_wrong_row(side, a.data(), b.data(), c);
  product.outcome = row ? ProductOutcome::wrong : ProductOutcome::passed;
  if (row) product.error = fmt::format("row {0} of a product of {1} x {1} is wrong", *row, side);
}

// Freivalds' check: c v = a (b v). No weight in v is zero, so one wrong element always shows.
std::optional<std::size_t> first_wrong_row(std::size_t side, const float* a, const float* b, const float* c) {
  std::minstd_rand random(static_cast<unsigned>(side));
  std::vector<double> weights(side);
  for (auto& weight : weights) weight = static_cast<double>(1 + (random() % 1000));
  const auto expected = times(a, times(b, weights));
  const auto found = times(c, weights);
  const auto row = static_cast<std::size_t>(std::ranges::mismatch(expected, found).in1 - expected.begin());
  return row < side ? std::optional(row) : std::nullopt;
}

void multiply_on_cpu(Duration length, Product& product) {
  constexpr int side = 384;
  use_threads(1);
  const auto a = random_matrix(side, 1);
  const auto b = random_matrix(side, 2);
  Matrix c(a.size());
  const auto multiply = [&] {
    const auto start = own_cpu_time();
    if (::dnnl_sgemm('N', 'N', side, side, side, 1, a.data(), side, b.data(), side, 0, c.data(), side) != dnnl_success)
      throw std::runtime_error("oneDNN refused the product");
    return own_cpu_time() - start;
  };
  try {
    multiply();  // which generates the kernel
    check_product(side, a, b, c.data(), product);
    time_products(side, length, multiply, product);
    check_product(side, a, b, c.data(), product);
  } catch (const std::runtime_error& error) {
    product.outcome = ProductOutcome::untested;
    product.error = error.what();
  }
}

}  // namespace ddpdoctor
