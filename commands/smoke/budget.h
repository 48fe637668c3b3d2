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
    int weights = 0;
    for (const auto each : smoke_.stages) weights += each >= stage ? weight(each) : 0;
    return std::max(-since(end_), 0ms) * weight(stage) / std::max(weights, 1);
  }

 private:
  static int weight(SmokeStage stage) { return stage == SmokeStage::links || stage == SmokeStage::train ? 4 : 1; }

  const Smoke& smoke_;
  Instant end_;
};

}  // namespace ddpdoctor
