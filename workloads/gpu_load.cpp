#include "workloads/gpu_load.h"

#include <cmath>
#include <random>

#include <fmt/format.h>

#include "collectives/communicator.h"
#include "collectives/elements.h"
#include "devices/blas_library.h"
#include "devices/nvml_library.h"
#include "system/crypto.h"
#include "system/environment.h"
#include "system/polling.h"
#include "system/text/phrases.h"
#include "workloads/matrix_product.h"

namespace ddpdoctor {
namespace {

struct GpuTaken : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Looks out for other processes, and samples the load. Without NVML it sees nothing.
class LoadWatch {
 public:
  explicit LoadWatch(const std::string& bus_id) {
    try {
      gpu_.emplace(bus_id);
    } catch (const std::runtime_error&) {
      return;  // the check has said so
    }
    // An earlier test's process stays listed for a moment.
    if (!poll_until([&] { return pids().empty(); }, 5s)) refuse_strangers();
  }

  // In a container, NVML may know this process by another pid, so it is the one that has come.
  void note_own_context() {
    if (const auto now = pids(); now.size() == 1) own_ = now.front();
    refuse_strangers();
  }

  // Then a newcomer would be seen too.
  bool sees_itself() const { return own_.has_value(); }

  // Throws GpuTaken.
  void look(GpuLoad* load = nullptr) {
    if (!gpu_ || since(last_look_) < 50ms) return;
    refuse_strangers();
    if (load != nullptr) gpu_->sample(*load);
    last_look_ = Clock::now();
  }

 private:
  std::vector<int> pids() {
    std::vector<int> all;
    for (const auto& holder : gpu_ ? gpu_->holders().value_or(std::vector<GpuHolder>{}) : std::vector<GpuHolder>{})
      all.push_back(holder.pid);
    return all;
  }

  void refuse_strangers() {
    auto others = pids();
    if (const auto own = std::ranges::find(others, own_); own != others.end()) others.erase(own);
    if (!others.empty()) throw GpuTaken("another process began to use it");
  }

  std::optional<ManagedGpu> gpu_;
  std::optional<int> own_;
  Instant last_look_;
};

void store_as(DataType type, const Matrix& matrix, GpuBuffer& buffer) {
  if (type == DataType::float32) return buffer.store(0, std::as_bytes(std::span(matrix)));
  std::vector<std::uint16_t> narrow(matrix.size());
  std::ranges::transform(matrix, narrow.begin(), [&](float value) {
    return type == DataType::half ? Half::from(value).bits : BFloat16::from(value).bits;
  });
  buffer.store(0, std::as_bytes(std::span(narrow)));
}

struct Workplace {
  GpuLane& lane;
  BlasLibrary& blas;
  LoadWatch& watch;
  DataType precision;

  void multiply(std::size_t side, GpuBuffer& a, GpuBuffer& b, DataType result, GpuBuffer& c) const {
    blas.multiply(static_cast<int>(side), precision, a.bytes().data(), b.bytes().data(), result, c.bytes().data());
  }
};

// Of small whole numbers, so that one GPU by itself can be shown to be wrong.
class ExactProduct {
 public:
  ExactProduct(const Workplace& place, std::size_t side) : place_(place), side_(side) {
    store_as(place.precision, a_, on_a_);
    store_as(place.precision, b_, on_b_);
  }

  Latency multiply(GpuLoad* load = nullptr) {
    return place_.lane.time_of([&] { place_.multiply(side_, on_a_, on_b_, DataType::float32, on_c_); },
                               [&] { place_.watch.look(load); });
  }

  void verify(Product& product) {
    check_product(side_, a_, b_, reinterpret_cast<const float*>(on_c_.load(0, bytes_).data()), product);
  }

 private:
  const Workplace& place_;
  std::size_t side_;
  std::size_t bytes_ = side_ * side_ * sizeof(float);
  Matrix a_ = random_matrix(side_, 1);
  Matrix b_ = random_matrix(side_, 2);
  GpuBuffer on_a_{place_.lane, bytes_};
  GpuBuffer on_b_{place_.lane, bytes_};
  GpuBuffer on_c_{place_.lane, bytes_};
};

// Of numbers that use all their bits, and so draw a job's power. Each result is a factor of the next product, from the
// left and the right in turn, so that a wrong bit anywhere spreads to all of the last.
class ProductChain {
 public:
  ProductChain(const Workplace& place, std::size_t side) : place_(place), side_(side) {
    // With a variance of 1 / side, the results neither grow nor shrink.
    const auto reach = std::sqrt(3.0F / static_cast<float>(side));
    std::minstd_rand random(static_cast<unsigned>(side));
    Matrix matrix(side * side);
    for (auto* buffer : {&factor_, &start_}) {
      for (auto& element : matrix) element = reach * ((static_cast<float>(random() % 65536) / 32768) - 1);
      store_as(place.precision, matrix, *buffer);
    }
  }

  void run(Duration length, Product& product) {
    constexpr Latency round_time = 50ms;
    const auto of_a_pair = std::min(multiply(1, nullptr), multiply(1, nullptr));
    product.bits = digest(bytes_);
    const auto pairs = static_cast<int>(std::clamp<std::int64_t>(round_time / of_a_pair, 1, 128));
    const auto sample_size = std::min<std::size_t>(bytes_, 256 << 10);
    Latency total{};
    Latency best = Latency::max();
    int rounds = 0;
    std::set<std::string> results;
    for (const auto start = Clock::now(); rounds < 2 || since(start) < length; ++rounds) {
      const auto took = multiply(pairs, &product.load);
      total += took;
      best = std::min(best, took);
      results.insert(digest(sample_size));
    }
    const double operations = 2 * pairs * operations_in(side_);
    product.flops = rounds * operations / seconds(total);
    product.best_flops = operations / seconds(best);
    if (results.size() == 1) return;
    product.outcome = ProductOutcome::wrong;
    product.error = fmt::format("{} rounds of the same products gave {} different results", rounds, results.size());
  }

 private:
  Latency multiply(int pairs, GpuLoad* load) {
    const auto queue = [&] {
      for (int pair = 0; pair < pairs; ++pair) {
        place_.multiply(side_, factor_, pair == 0 ? start_ : result_, place_.precision, between_);
        place_.multiply(side_, between_, factor_, place_.precision, result_);
      }
    };
    return place_.lane.time_of(queue, [&] {
      place_.watch.look(load);
      std::this_thread::sleep_for(200us);  // the CPU is being timed too
    });
  }

  std::string digest(std::size_t length) {
    const auto bytes = result_.load(0, length);
    return sign("product", {reinterpret_cast<const char*>(bytes.data()), bytes.size()}).substr(0, 16);
  }

  const Workplace& place_;
  std::size_t side_;
  std::size_t bytes_ = side_ * side_ * sizeof(std::uint16_t);
  GpuBuffer factor_{place_.lane, bytes_};
  GpuBuffer start_{place_.lane, bytes_};
  GpuBuffer between_{place_.lane, bytes_};
  GpuBuffer result_{place_.lane, bytes_};
};

// Returns the side that it got to. Any GPU of the last ten years gets to the largest, so that their speeds compare.
std::size_t multiply_exactly(const Workplace& place, Duration length, Product& product) {
  constexpr std::size_t largest_side = 4096;
  for (std::size_t side = 256;; side *= 2) {
    ExactProduct work(place, side);
    work.multiply();  // which loads the kernel
    if (side < largest_side && std::min(work.multiply(), work.multiply()) < 20ms) continue;
    work.verify(product);
    if (place.precision != DataType::float32) return side;
    time_products(side, length, [&] { return work.multiply(&product.load); }, product);
    work.verify(product);
    return side;
  }
}

// NVML may not list the processes of other containers.
void note_others_memory(const Gpu& gpu, GpuLane& lane, Product& product) {
  constexpr Bytes of_one_context = Bytes{3} << 29U;  // with cuBLAS
  constexpr Bytes of_a_desktop = Bytes{4} << 30U;
  const auto used =
      gpu.is_integrated || gpu.is_coherent ? 0 : gpu.memory - std::min(gpu.memory, lane.gpu().free_memory());
  if (used > of_a_desktop) throw GpuTaken(bytes_text(used) + " of its memory is in use");
  product.is_shared = used > of_one_context;
}

void use_gpu(const ProductPlan& plan, const std::string& nccl_path, const std::function<void()>& alive,
             Product& product) {
  const auto driver = load_cuda();
  const auto gpu = driver->gpus().at(static_cast<std::size_t>(plan.gpu.value()));
  LoadWatch watch(gpu.bus_id);
  GpuLane lane(*driver, *plan.gpu, plan.limit);
  watch.note_own_context();
  note_others_memory(gpu, lane, product);
  const auto traits = lane.gpu().traits();
  product.megahertz = traits.megahertz;
  BlasLibrary blas(lane.gpu(), driver->version(), nccl_path);
  if (plan.uses_tensor_cores) product.precision = blas.best_precision();
  const Workplace place{lane, blas, watch, product.precision};
  const auto side = multiply_exactly(place, plan.length, product);
  alive();
  if (product.outcome == ProductOutcome::passed && product.precision != DataType::float32) {
    // cuBLAS promises the same bits only within these.
    product.recipe =
        fmt::format("cuBLAS {}, CUDA {}, {} SMs, side {}, workspace {:.16}", blas.version(), driver->version(),
                    traits.multiprocessors, side, value_of(process_environment(), "CUBLAS_WORKSPACE_CONFIG"));
    ProductChain(place, side).run(plan.length, product);
    alive();
  }
  // Last, while it is hot. Memory that is the host's, or that an unseen job may need, is not ours to fill.
  if (product.outcome != ProductOutcome::passed || !plan.tests_memory || !watch.sees_itself() || gpu.is_integrated)
    return;
  note_others_memory(gpu, lane, product);
  if (!product.is_shared) test_gpu_memory(lane, [&] { watch.look(); }, product);
}

}  // namespace

void load_gpu(const ProductPlan& plan, const std::string& nccl_path, const std::function<void()>& alive,
              Product& product) {
  const auto end = [&](ProductOutcome outcome, const std::exception& error) {
    if (product.outcome == ProductOutcome::wrong) return;
    product.outcome = outcome;
    product.error = error.what();
  };
  try {
    use_gpu(plan, nccl_path, alive, product);
  } catch (const GpuTaken& error) {
    end(ProductOutcome::left_alone, error);
  } catch (const BlasNotFound& error) {
    product.lacks_blas = true;
    end(ProductOutcome::untested, error);
  } catch (const LibraryError& error) {
    end(ProductOutcome::untested, error);
  } catch (const CudaError& error) {
    const bool is_taken = is_one_of(error.code, {cuda_code::out_of_memory, cuda_code::device_unavailable});
    end(is_taken ? ProductOutcome::untested : ProductOutcome::failed, error);
  } catch (const CollectiveTimeout& error) {
    end(ProductOutcome::failed, error);
  }
}

}  // namespace ddpdoctor
