#pragma once

#include "facts/run.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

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

}  // namespace ddpdoctor
