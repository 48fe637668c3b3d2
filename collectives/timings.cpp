#include "collectives/timings.h"

#include <algorithm>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

// By nearest rank, so that it is a time that was seen.
Latency percentile(const std::vector<Latency>& sorted, std::size_t percent) {
  return sorted.at((((sorted.size() * percent) + 99) / 100) - 1);
}

Latency combined_times(const std::vector<RankTime>& ranks, Average average) {
  switch (average) {
    case Average::first_rank:
      return std::ranges::min(ranks, {}, &RankTime::rank).time;
    case Average::min:
      return std::ranges::min(ranks, {}, &RankTime::time).time;
    case Average::max:
      return std::ranges::max(ranks, {}, &RankTime::time).time;
    case Average::mean:
      break;
  }
  std::chrono::duration<double> total{};
  for (const auto& rank : ranks) total += rank.time;
  return std::chrono::round<Latency>(total / ranks.size());
}

}  // namespace

void Timings::add(const Timings& more) {
  append(ranks, more.ranks);
  samples.resize(std::max(samples.size(), more.samples.size()));
  for (std::size_t i = 0; i < more.samples.size(); ++i) samples[i] = std::max(samples[i], more.samples[i]);
  wrong.add(more.wrong);
}

Measurement Timings::summary(Average average) const {
  auto sorted = samples;
  std::ranges::sort(sorted);
  return {combined_times(ranks, average), percentile(sorted, 50), percentile(sorted, 99),
          std::ranges::max(ranks, {}, &RankTime::own_time).rank, wrong};
}

}  // namespace ddpdoctor
