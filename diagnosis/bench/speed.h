// Whether the measured figures are good for this network.
#pragma once

#include "diagnosis/bench/curve.h"
#include "facts/run.h"

namespace ddpdoctor {

// Where speed is lost. link: between the link's speed and one connection's. collective: between that and what the
// algorithm should give. unknown: the run can't tell.
DDPDOCTOR_ENUM(Bottleneck, unknown, none, link, collective, both)

// The rows of one operation, over all cycles.
struct Series {
  Operation operation;
  Curve in_place;  // the mean of the cycles
  std::optional<Fit> fit;
  Bytes largest_size = 0;
  Rate bus_bandwidth;  // at that size, from the mean time of both placements
  std::optional<Rate> expected;
  Bottleneck bottleneck = Bottleneck::unknown;
  std::string verdict;
};

struct GradientEstimate {
  Bytes bytes = 0;
  Latency time{};
  bool is_extrapolated = false;  // no size near that of its buckets was measured
};

struct Speed {
  std::optional<Rate> link;        // the slowest that the kernels state, if all do
  std::optional<Rate> pair;        // the slowest hop
  std::optional<Rate> usual_pair;  // where a hop is much slower than the rest
  std::string verdict;             // on those; empty where there is nothing to compare
  std::vector<Series> series;
  std::optional<GradientEstimate> gradient;
};

// The facts must hold a sweep.
Speed speed_of(const RunFacts& facts);

// Whether its count of wrong values means anything: with -c 0, or for a barrier, nothing was compared.
bool has_wrong_count(const RunFacts& facts, const Row& row);

// "allreduce float sum", "broadcast half root 2".
std::string operation_text(const Operation& operation);

// The bus bandwidth to expect, as a multiple of the rate between two nodes, where each node has one full-duplex link
// to a switch. `nodes` gives each rank's node, numbered from 0. Zero where no data crosses a link.
double expected_share(const Operation& operation, Algorithm algorithm, const std::vector<std::size_t>& nodes,
                      Backend backend = Backend::gloo);

}  // namespace ddpdoctor
