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
void test_links(Inquiry& inquiry, RunFacts& facts, Duration time, double overrun, const Callback& look,
                const std::function<void(const std::string&)>& on_testing);

// Multiplies matrices on each node's CPU and GPUs into `facts.smoke->products`, for about `time`. `look` samples the
// nodes' load.
void test_compute(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& look,
                  const std::function<void(const std::string&)>& on_testing);

// Products that say only where they are to run, and by any precision but float32, that tensor cores may be used.
using Wave = std::vector<Product>;
Wave all_devices(const RunFacts& facts);
// Nodes that are containers on one machine take turns on its CPUs, and on each GPU that they share.
std::vector<Wave> in_turns(const Roster& roster, const Wave& products);
struct WavePlan {
  Duration on_a_core{};
  Duration on_a_gpu{};
  bool tests_memory = false;
};
// `meanwhile` is called once they have been asked for.
std::vector<Product> multiply(Inquiry& inquiry, const Wave& wave, const WavePlan& plan, const Callback& meanwhile = {});

// A checked allreduce in the job's back end into `facts.smoke`, at sizes that grow for about `time` or until one is
// slow.
void test_group(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& meanwhile);

// The same within each node that is fit and has several ranks of NCCL, side by side, and again while one seems slow.
void test_each_node(Inquiry& inquiry, RunFacts& facts, const Callback& meanwhile);

// Loads the links and devices of the nodes that are fit, into `facts.smoke->soak`.
void soak(Inquiry& inquiry, RunFacts& facts, const std::function<void(const std::string&)>& on_testing);

}  // namespace ddpdoctor
