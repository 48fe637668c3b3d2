#include <map>

#include "facts/bench/bench.h"

namespace ddpdoctor {

std::optional<MemoryLimit> tightest_memory(const Roster& roster, const std::vector<std::vector<MemoryPool>>& pools,
                                           int buffers) {
  constexpr Bytes overhead = 32 << 20;  // of a rank, beside its buffers
  std::map<std::string, int> sharers;
  for (Position i = 0; i < roster.size(); ++i) {
    for (const auto& pool : pools.at(i)) sharers[pool.id] += roster[i].launch.local_ranks;
  }
  std::optional<MemoryLimit> tightest;
  for (Position i = 0; i < roster.size(); ++i) {
    for (const auto& pool : pools[i]) {
      const int ranks = pool.id.empty() ? 1 : sharers[pool.id];
      // A tenth is left for socket buffers, page tables and whatever else runs there.
      const Bytes share = pool.free / 10 * 9 / static_cast<Bytes>(ranks);
      const Bytes largest = (share - std::min(share, overhead)) / static_cast<Bytes>(buffers);
      if (!tightest || largest < tightest->largest_size) tightest = {i, pool, ranks, largest};
    }
  }
  return tightest;
}

}  // namespace ddpdoctor
