#pragma once

#include "session/session.h"

namespace ddpdoctor {

// Runs the stages that follow the check, each on the nodes that are fit so far, and tries to end by `deadline`.
void run_smoke(const Lead& lead, Instant deadline);

// Keeps `facts.smoke->nodes` up to date: each node's load, and how its counters have risen since the first look.
class NodeWatch {
 public:
  NodeWatch(Inquiry& inquiry, RunFacts& facts) : inquiry_(inquiry), facts_(facts) {}

  // No test may be running.
  void look();

 private:
  Inquiry& inquiry_;
  RunFacts& facts_;
  std::vector<Vitals> first_;
};

// Measures pairs of nodes into `facts.smoke->links`, over TCP and any RDMA ports, for about `time`. `look` samples the
// nodes' load.
void test_links(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& look,
                const std::function<void(const std::string&)>& on_testing);

// Multiplies matrices on each node's CPU and GPUs into `facts.smoke->products`, for about `time`. `look` samples the
// nodes' load.
void test_compute(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& look,
                  const std::function<void(const std::string&)>& on_testing);

// A checked allreduce in the job's back end on all ranks, at sizes that grow for about `time` or until one is slow.
GroupTest test_group(Inquiry& inquiry, const RunFacts& facts, Duration time, const Callback& meanwhile);

}  // namespace ddpdoctor
