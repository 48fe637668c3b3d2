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

// The facts must hold a sweep, for both.
SlowHops slow_hops(const RunFacts& facts);
// The slowest that the kernels state, if all do.
std::optional<Rate> link_speed(const RunFacts& facts);

}  // namespace ddpdoctor
