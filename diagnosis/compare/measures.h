// A run's headline figures. Two are of the same thing if their kinds and labels are equal.
#pragma once

#include "facts/run.h"

namespace ddpdoctor {

using Labels = std::map<std::string, std::string>;

struct MeasureKind {
  std::string_view name;  // with its unit, as Prometheus wants it
  std::string_view help;
  std::string (*text)(double value);
  double noise_share;  // a later run that keeps this much of the speed is no slower; 0 where it is not a speed
  bool is_time = false;
};

struct Measure {
  const MeasureKind* kind = nullptr;
  std::string title;  // for people, without the node
  Labels labels;
  double value = 0;
  std::optional<double> worst;  // where the run shows how much it scatters
  bool was_disturbed = false;   // by other work on the node
  std::optional<double> best;   // which one slow iteration doesn't spoil, for a comparison
};

// The facts must be consistent.
std::vector<Measure> measures_of(const RunFacts& facts);

}  // namespace ddpdoctor
