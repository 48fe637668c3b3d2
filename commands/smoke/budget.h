#pragma once

#include "facts/smoke/smoke.h"

namespace ddpdoctor {

// Shares the time that is left among the stages that are left, so that what one doesn't use goes to the rest.
class Budget {
 public:
  Budget(const Smoke& smoke, Instant end) : smoke_(smoke), end_(end) {}

  Instant end() const { return end_; }
  bool is_spent() const { return Clock::now() >= end_; }

  // For a stage that starts now.
  Duration share_of(SmokeStage stage) const {
    return std::max(-since(end_), 0ms) * weight(stage) / std::max(weights_from(stage), 1);
  }

  // How much of its share a stage may take on top for retests: half, but never over half of the later stages' time.
  double overrun_of(SmokeStage stage) const {
    const int later = weights_from(stage) - weight(stage);
    return later == 0 ? 0.5 : std::min(0.5, 0.5 * later / weight(stage));
  }

 private:
  int weights_from(SmokeStage stage) const {
    int weights = 0;
    for (const auto each : smoke_.stages) weights += each >= stage ? weight(each) : 0;
    return weights;
  }

  static int weight(SmokeStage stage) { return stage == SmokeStage::links || stage == SmokeStage::train ? 4 : 1; }

  const Smoke& smoke_;
  Instant end_;
};

}  // namespace ddpdoctor
