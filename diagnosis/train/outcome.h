// The figures of a training run, and the bars that they are held to.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "facts/run.h"

namespace ddpdoctor {

struct Straggler {
  int rank = 0;
  double slowness = 0;  // its typical compute time over the other ranks' median
};

struct TrainingOutcome {
  int planned_steps = 0;
  DataView data;
  std::optional<double> accuracy;
  double accuracy_bar = 0;
  std::string too_small;                   // why missing the bar would prove nothing; empty where it would
  std::optional<bool> replicas_identical;  // none where the run ended without telling
  std::optional<double> gradient_error;    // the largest of the audits that count
  std::optional<double> images_per_second;
  std::optional<double> scaling_efficiency;  // that rate, over the sum of those that the ranks compute at
  std::vector<Straggler> stragglers;         // the slowest first
  bool is_oversubscribed = false;            // ranks take turns on CPUs, so their times say little

  bool has_reached_bar() const { return accuracy >= accuracy_bar; }
};

TrainingOutcome outcome_of(const Roster& roster, const TrainRun& run);

// Of the whole group.
std::optional<double> images_per_second(const Roster& roster, const TrainProgress& progress);

// "rank 3 on n4", "ranks 0-1 on n[1-2]".
std::string ranks_text(const Roster& roster, const std::vector<int>& ranks);
Strings nodes_of_ranks(const Roster& roster, const std::vector<int>& ranks);
// "8192 generated images of 3x16x16".
std::string data_text(const DataView& data);
std::string percent_text(double share);
constexpr std::string_view title_of(Engine engine) {
  return engine == Engine::native ? "the native engine" : "PyTorch";
}

}  // namespace ddpdoctor
