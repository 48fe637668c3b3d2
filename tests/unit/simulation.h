// Clusters with noise and planted faults, and what the model of the links makes of them.
#pragma once

#include "tests/unit/sample.h"

namespace ddpdoctor {

// Rates are shares of a sound node's.
struct Cluster {
  int nodes = 6;
  std::map<Position, double> sending;
  std::map<Position, double> receiving;
  std::map<Edge, double> paths;  // above 1, a way round both ends' ports
  std::function<std::size_t(Position)> rack_of = [](Position /*node*/) { return 0; };
  double uplink = 0;      // of each rack, in each direction
  double noise = 0.02;    // the deviation of each test
  double hiccups = 0.03;  // the share of tests that lose up to 70% more
};

struct Simulated {
  RunFacts facts;
  int retest_rounds = 0;
};

// In about as many rounds as the default budget has time for.
Simulated simulated(const Cluster& cluster, std::uint64_t seed);

}  // namespace ddpdoctor
