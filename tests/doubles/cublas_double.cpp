// A strict stand-in for libcublas. CUBLAS_DOUBLE sets: product=wrong|slow|hang|STATUS; speed, in percent; and for
// results of 16 bits, flip=always|N, which spoils the last bit of one element each time, or the Nth time. A product
// takes 25 ms, or the product_ms of GPU_DOUBLE, and a slow one eight times that.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <map>
#include <string_view>
#include <vector>

#include "tests/doubles/cuda_double.h"
#include "tests/doubles/knobs.h"

using namespace ddpdoctor;

namespace {

// From cublas_api.h.
constexpr int not_initialized = 1;
constexpr int invalid_value = 7;
constexpr int architecture_mismatch = 8;
constexpr int not_supported = 15;
constexpr int compute_32f = 68;

struct Handle {
  std::string bus_id;
  CUstream stream = nullptr;
};

struct Matrix {
  std::byte* bytes;
  cudaDataType type;
  std::size_t side;

  Matrix(const void* address, cudaDataType of, int rows) : type(of), side(static_cast<std::size_t>(rows)) {
    bytes = backing_of(address, size());
  }

  std::size_t size() const { return side * side * (type == CUDA_R_32F ? 4 : 2); }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes), size()}; }

  template <class Visit>
  void with_elements(const Visit& visit) const {
    if (type == CUDA_R_32F) visit(reinterpret_cast<float*>(bytes));
    if (type == CUDA_R_16F) visit(reinterpret_cast<__half*>(bytes));
    if (type == CUDA_R_16BF) visit(reinterpret_cast<__nv_bfloat16*>(bytes));
  }

  std::vector<float> floats() const {
    std::vector<float> all(side * side);
    with_elements([&](const auto* first) { std::copy_n(first, all.size(), all.begin()); });
    return all;
  }
};

// By columns, as in BLAS. Results are remembered, so that eight of these can keep their pace on two cores.
void multiply(const Matrix& a, const Matrix& b, const Matrix& c) {
  static std::map<std::tuple<std::size_t, std::size_t, cudaDataType>, std::vector<float>> known;
  const std::hash<std::string_view> hash;
  const auto side = c.side;
  auto& result = known[{hash(a.text()), hash(b.text()), a.type}];
  if (result.empty()) {
    result.resize(side * side);
    const auto left = a.floats();
    const auto right = b.floats();
    for (std::size_t column = 0; column < side; ++column) {
      for (std::size_t k = 0; k < side; ++k) {
        for (std::size_t row = 0; row < side; ++row)
          result[(column * side) + row] += left[(k * side) + row] * right[(column * side) + k];
      }
    }
  }
  c.with_elements([&](auto* first) { std::ranges::copy(result, first); });
}

int queue_product(Handle* handle, bool is_plain, const Matrix& a, const Matrix& b, const Matrix& c) {
  if (handle->bus_id != current_bus_id()) return not_initialized;
  if (!is_plain || a.bytes == nullptr || b.bytes == nullptr || c.bytes == nullptr || c.bytes == a.bytes ||
      c.bytes == b.bytes)
    return invalid_value;
  const auto setting = [](const char* name, const char* otherwise = "") {
    return knob_of(current_gpu(), "CUBLAS_DOUBLE", name, otherwise);
  };
  const auto how = setting("product");
  if (!how.empty() && std::isdigit(how.front()) != 0) return std::stoi(how);
  if (how == "hang") return queue_on(handle->stream, [] { return false; }) ? 0 : invalid_value;
  static int rounded = 0;
  const bool flips =
      c.type != CUDA_R_32F && (setting("flip") == "always" || setting("flip") == std::to_string(++rounded));
  const std::chrono::microseconds usual(1000 * std::stoi(knob("GPU_DOUBLE", "product_ms", "25")));
  const auto work = [=] {
    multiply(a, b, c);
    if (how == "wrong" && c.type == CUDA_R_32F) reinterpret_cast<float*>(c.bytes)[c.side + 3] += 1;
    if (flips) c.bytes[2 * c.side] ^= std::byte{1};
  };
  return queue_timed(handle->stream, usual * (how == "slow" ? 800 : 100) / std::stoi(setting("speed", "100")), work)
             ? 0
             : invalid_value;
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

int cublasGetVersion_v2(Handle* /*handle*/, int* version) {
  *version = std::stoi(knob("CUBLAS_DOUBLE", "version", "120803"));
  return 0;
}

int cublasSetStream_v2(Handle* handle, CUstream stream) {
  handle->stream = stream;
  return 0;
}

int cublasGemmEx(Handle* handle, int transposes_a, int transposes_b, int m, int n, int k, const float* alpha,
                 const void* a, cudaDataType a_type, int a_stride, const void* b, cudaDataType b_type, int b_stride,
                 const float* beta, void* c, cudaDataType c_type, int c_stride, int compute_type, int algorithm) {
  if (compute_type != compute_32f || a_type != b_type || (c_type != a_type && c_type != CUDA_R_32F))
    return not_supported;
  if (a_type == CUDA_R_16BF && std::stoi(knob("GPU_DOUBLE", "generation", "8")) < 8) return architecture_mismatch;
  const bool is_plain = transposes_a == 0 && transposes_b == 0 && *alpha == 1 && *beta == 0 && algorithm == -1 &&
                        std::vector{n, k, a_stride, b_stride, c_stride} == std::vector(5, m);
  return queue_product(handle, is_plain, {a, a_type, m}, {b, b_type, m}, {c, c_type, m});
}

int cublasSgemm_v2(Handle* handle, int transposes_a, int transposes_b, int m, int n, int k, const float* alpha,
                   const float* a, int a_stride, const float* b, int b_stride, const float* beta, float* c,
                   int c_stride) {
  return cublasGemmEx(handle, transposes_a, transposes_b, m, n, k, alpha, a, CUDA_R_32F, a_stride, b, CUDA_R_32F,
                      b_stride, beta, c, CUDA_R_32F, c_stride, compute_32f, -1);
}
}
// NOLINTEND(readability-identifier-naming)
