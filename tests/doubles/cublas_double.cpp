// A strict stand-in for libcublas. CUBLAS_DOUBLE sets: product=wrong|slow|hang|STATUS. A product takes 25 ms, or the
// product_ms of GPU_DOUBLE, and a slow one eight times that.

#include <algorithm>
#include <chrono>
#include <vector>

#include "tests/doubles/cuda_double.h"
#include "tests/doubles/knobs.h"

using namespace ddpdoctor;

namespace {

constexpr int not_initialized = 1;
constexpr int invalid_value = 7;

struct Handle {
  std::string bus_id;
  CUstream stream = nullptr;
};

float* on_gpu(const void* address, std::size_t side) {
  return reinterpret_cast<float*>(backing_of(address, side * side * sizeof(float)));
}

// By columns, as in BLAS.
void multiply(std::size_t side, const float* a, const float* b, float* c) {
  std::fill_n(c, side * side, 0);
  for (std::size_t column = 0; column < side; ++column) {
    for (std::size_t k = 0; k < side; ++k) {
      for (std::size_t row = 0; row < side; ++row)
        c[(column * side) + row] += a[(k * side) + row] * b[(column * side) + k];
    }
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cublasCreate_v2(Handle** handle) {
  static Handle only;
  only = {current_bus_id()};
  *handle = &only;
  return only.bus_id.empty() ? not_initialized : 0;
}

int cublasSetStream_v2(Handle* handle, CUstream stream) {
  handle->stream = stream;
  return 0;
}

int cublasSgemm_v2(Handle* handle, int transposes_a, int transposes_b, int m, int n, int k, const float* alpha,
                   const float* a, int a_stride, const float* b, int b_stride, const float* beta, float* c,
                   int c_stride) {
  using namespace std::chrono;
  if (handle->bus_id != current_bus_id()) return not_initialized;
  const auto side = static_cast<std::size_t>(m);
  const std::vector<float*> matrices{on_gpu(a, side), on_gpu(b, side), on_gpu(c, side)};
  const bool is_plain = transposes_a == 0 && transposes_b == 0 && *alpha == 1 && *beta == 0 &&
                        std::vector{n, k, a_stride, b_stride, c_stride} == std::vector(5, m);
  if (!is_plain || std::ranges::count(matrices, nullptr) > 0) return invalid_value;
  const auto how = knob("CUBLAS_DOUBLE", "product");
  if (!how.empty() && std::isdigit(how.front()) != 0) return std::stoi(how);
  const milliseconds usual(std::stoi(knob("GPU_DOUBLE", "product_ms", "25")));
  const auto work = [=, end = steady_clock::now() + (how == "slow" ? 8 * usual : usual),
                     has_multiplied = false]() mutable {
    if (!has_multiplied) multiply(side, matrices[0], matrices[1], matrices[2]);
    if (!has_multiplied && how == "wrong") matrices[2][side + 3] += 1;
    has_multiplied = true;
    return how != "hang" && steady_clock::now() >= end;
  };
  return queue_on(handle->stream, work) ? 0 : invalid_value;
}
}
// NOLINTEND(readability-identifier-naming)
