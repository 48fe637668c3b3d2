#pragma once

#include "facts/run.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

struct SmokeObserver {
  // At each step, none of which is longer than a few timeouts.
  std::function<void(const std::string& what)> on_testing;
  std::function<void(const RunFacts& team)> on_training;
};

// Runs the stages that follow the check, each on the nodes that are fit so far, and tries to end by `deadline`.
void run_smoke(Inquiry& inquiry, RunFacts& facts, Instant deadline, const SmokeObserver& observer);

}  // namespace ddpdoctor
