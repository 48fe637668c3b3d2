// A sweep's hops, by the model of a smoke test's links.
#pragma once

#include "facts/run.h"

namespace ddpdoctor {

struct SlowHops {
  Rate usual;  // the best that the nodes show
  Positions nodes;
  std::vector<Hop> tests;   // that show it
  std::optional<Hop> next;  // to test by itself
};

// The facts must hold a sweep, for all of these.
SlowHops slow_hops(const RunFacts& facts);
// The hops are measured in lanes, one for each of a node's network cards. A lane is a rank's place in its node.
std::vector<std::size_t> lanes_of(const RunFacts& facts);
// What a node can send: the slowest hop of each lane, added up.
Rate rate_of_all_lanes(const RunFacts& facts);
// "gpu2", or with several lanes, "gpu2's GPU 3 (0000:5d:00.0) on mlx5_3".
std::string hop_end_text(const RunFacts& facts, int rank);
// The slowest that the kernels state, if all do.
std::optional<Rate> link_speed(const RunFacts& facts);

}  // namespace ddpdoctor
