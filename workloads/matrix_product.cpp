#include "workloads/matrix_product.h"

#include <oneapi/dnnl/dnnl.h>

#include <ctime>
#include <random>

#include <fmt/format.h>

#include "collectives/communicator.h"
#include "collectives/gpu_lane.h"
#include "devices/blas_library.h"
#include "workloads/floats.h"

namespace ddpdoctor {
namespace {

using Matrix = std::vector<float>;

Matrix random_matrix(std::size_t side, unsigned seed) {
  std::minstd_rand random(seed);
  Matrix matrix(side * side);
  for (auto& element : matrix) element = static_cast<float>(random() % 9) - 4;
  return matrix;
}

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

// `multiply` returns the time that one product took.
template <class Multiply>
void time_products(std::size_t side, Duration length, const Multiply& multiply, Product& product) {
  const double operations = 2.0 * static_cast<double>(side * side * side);
  const auto start = Clock::now();
  Latency best = Latency::max();
  int count = 0;
  for (; count < 2 || since(start) < length; ++count) best = std::min<Latency>(best, multiply());
  product.flops = count * operations / seconds(Clock::now() - start);
  product.best_flops = operations / seconds(std::max(best, 1ns));
}

void check(std::size_t side, const Matrix& a, const Matrix& b, const float* c, Product& product) {
  if (product.outcome == ProductOutcome::wrong) return;
  const auto row = first_wrong_row(side, a.data(), b.data(), c);
  product.outcome = row ? ProductOutcome::wrong : ProductOutcome::passed;
  if (row) product.error = fmt::format("row {0} of a product of {1} x {1} is wrong", *row, side);
}

class GpuProduct {
 public:
  GpuProduct(GpuLane& lane, BlasLibrary& blas, std::size_t side)
      : lane_(lane), blas_(blas), side_(side), bytes_(side * side * sizeof(float)) {
    on_a_.store(0, std::as_bytes(std::span(a_)));
    on_b_.store(0, std::as_bytes(std::span(b_)));
  }

  Latency multiply() {
    const auto start = Clock::now();
    blas_.multiply(static_cast<int>(side_), on_a_.bytes().data(), on_b_.bytes().data(), on_c_.bytes().data());
    lane_.wait();
    return Clock::now() - start;
  }

  void verify(Product& product) {
    check(side_, a_, b_, reinterpret_cast<const float*>(on_c_.load(0, bytes_).data()), product);
  }

 private:
  GpuLane& lane_;
  BlasLibrary& blas_;
  std::size_t side_;
  std::size_t bytes_;
  Matrix a_ = random_matrix(side_, 1);
  Matrix b_ = random_matrix(side_, 2);
  GpuBuffer on_a_{lane_, bytes_};
  GpuBuffer on_b_{lane_, bytes_};
  GpuBuffer on_c_{lane_, bytes_};
};

void use_gpu(Duration length, Duration limit, const std::string& nccl_path, Product& product) {
  constexpr std::size_t largest_side = 4096;
  constexpr Bytes of_one_context = Bytes{3} << 29U;
  const auto driver = load_cuda();
  GpuLane lane(*driver, *product.gpu, limit);
  const auto total = driver->gpus().at(static_cast<std::size_t>(*product.gpu)).memory;
  product.is_shared = lane.gpu().free_memory() + of_one_context < total;
  product.megahertz = lane.gpu().megahertz();
  BlasLibrary blas(lane.gpu(), driver->version(), nccl_path);
  // Any GPU of the last ten years gets to the largest, so that their speeds compare.
  for (std::size_t side = 256;; side *= 2) {
    GpuProduct work(lane, blas, side);
    work.multiply();  // which loads the kernel
    if (side < largest_side && std::min(work.multiply(), work.multiply()) < 20ms) continue;
    work.verify(product);
    time_products(side, length, [&] { return work.multiply(); }, product);
    return work.verify(product);
  }
}

}  // namespace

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
    check(side, a, b, c.data(), product);
    time_products(side, length, multiply, product);
    check(side, a, b, c.data(), product);
  } catch (const std::runtime_error& error) {
    product.outcome = ProductOutcome::untested;
    product.error = error.what();
  }
}

void multiply_on_gpu(Duration length, Duration limit, const std::string& nccl_path, Product& product) {
  const auto end = [&](bool is_at_fault, const std::exception& error) {
    product.outcome = is_at_fault ? ProductOutcome::failed : ProductOutcome::untested;
    product.error = error.what();
  };
  try {
    use_gpu(length, limit, nccl_path, product);
  } catch (const BlasNotFound& error) {
    product.lacks_blas = true;
    end(false, error);
  } catch (const LibraryError& error) {
    end(false, error);
  } catch (const CudaError& error) {
    end(!is_one_of(error.code, {cuda_code::out_of_memory, cuda_code::device_unavailable}), error);
  } catch (const CollectiveTimeout& error) {
    end(true, error);
  }
}

}  // namespace ddpdoctor
