// From each rank's times to the group's.
#pragma once

#include "facts/bench/bench.h"

namespace ddpdoctor {

struct RankTime {
  int rank = 0;
  Latency time{};      // of one operation, until all had ended
  Latency own_time{};  // until its own part had
  DDPDOCTOR_FIELDS(rank, time, own_time)
};

// One placement of one row, on some of the ranks.
struct Timings {
  std::vector<RankTime> ranks;
  std::vector<Latency> samples;  // for each sampled iteration, the longest of these ranks' times
  Wrongs wrong;
  DDPDOCTOR_FIELDS(ranks, samples, wrong)

  void add(const Timings& more);
  // There must be a rank and a sample.
  Measurement summary(Average average) const;
};

}  // namespace ddpdoctor
