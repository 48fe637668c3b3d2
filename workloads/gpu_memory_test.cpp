#include <cstring>
#include <list>
#include <random>

#include <fmt/format.h>

#include "system/text/phrases.h"
#include "workloads/gpu_load.h"

namespace ddpdoctor {
namespace {

// Each block is copied to the next, so that a bit that any of them changes arrives in the last, and only that one has
// to cross the bus.
class BlockChain {
 public:
  BlockChain(GpuLane& lane, const std::function<void()>& meanwhile)
      : lane_(lane),
        meanwhile_(meanwhile),
        // Or the cache would answer for the memory.
        pieces_(1 + (3 * lane.gpu().traits().cache / piece_size)) {
    std::ranges::generate(pattern_, std::mt19937_64(pattern_.size()));
    // A job that starts now must still find room for its context, by which it is noticed.
    const auto free = lane.gpu().free_memory();
    const auto spared = std::max(free / 10, Bytes{2} << 30U);
    for (Bytes taken = block_size(); taken + spared <= free && add_block(); taken += block_size()) meanwhile();
  }

  Bytes size() const { return blocks_.size() * block_size(); }

  // Empty where it came through.
  std::string pass_inverse() {
    if (blocks_.empty()) return "";
    for (auto& word : pattern_) word = ~word;
    for (Bytes at = 0; at < block_size(); at += piece_size)
      blocks_.front().store(at, std::as_bytes(std::span(pattern_)));
    for (auto next = std::next(blocks_.begin()); next != blocks_.end(); ++next)
      lane_.gpu().copy(next->bytes().data(), std::prev(next)->bytes().data(), block_size());
    lane_.wait(meanwhile_);
    std::size_t wrong = 0;
    for (Bytes at = 0; at < block_size(); at += piece_size) {
      const auto arrived = blocks_.back().load(at, piece_size);
      for (std::size_t i = 0; i < pattern_.size(); ++i)
        wrong += std::memcmp(&arrived[i * sizeof(std::uint64_t)], &pattern_[i], sizeof(std::uint64_t)) != 0 ? 1U : 0U;
    }
    return wrong == 0
               ? ""
               : fmt::format("a pattern came through {} with {}", bytes_text(size()), count_of(wrong, "wrong word"));
  }

 private:
  static constexpr Bytes piece_size = 16 << 20;

  Bytes block_size() const { return pieces_ * piece_size; }

  bool add_block() {
    try {
      blocks_.emplace_back(lane_, block_size());
      return true;
    } catch (const CudaError& error) {
      if (error.code != cuda_code::out_of_memory) throw;
      return false;
    }
  }

  GpuLane& lane_;
  const std::function<void()>& meanwhile_;
  Bytes pieces_;  // in a block
  std::vector<std::uint64_t> pattern_ = std::vector<std::uint64_t>(piece_size / sizeof(std::uint64_t));
  std::list<GpuBuffer> blocks_;
};

}  // namespace

void test_gpu_memory(GpuLane& lane, const std::function<void()>& meanwhile, Product& product) {
  BlockChain chain(lane, meanwhile);
  for (int pass = 0; pass < 2 && product.error.empty(); ++pass) product.error = chain.pass_inverse();
  if (!product.error.empty()) product.outcome = ProductOutcome::bad_memory;
  product.memory_tested = chain.size();
}

}  // namespace ddpdoctor
