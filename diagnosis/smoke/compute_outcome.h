#pragma once

// Each device's speed beside that of its kind.

#include "diagnosis/smoke/link_outcome.h"

namespace ddpdoctor {

constexpr int compute_retests = 2;

struct DeviceSpeed {
  Product best;  // with the best of each figure from its passed tests
  int tests = 0;
  double usual = 0;  // the median of its model
  double baseline = 0;
  bool is_busy = false;
  double share = 1;  // of the greater of those two; a busy CPU's is by the time that it got

  bool is_slow() const { return share < unfit_share; }
  bool is_below_baseline() const { return !is_busy && best.flops < baseline * baseline_share; }
};

// Those that passed.
std::vector<DeviceSpeed> device_speeds(const RunFacts& facts);

// "cpu" or "cuda:0".
std::string device_name(const Product& product);
// "91 GFLOP/s".
std::string flops_text(double flops);

}  // namespace ddpdoctor
