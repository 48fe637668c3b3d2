// Each device's speed beside that of its kind, by the same reasoning as the links'.
#pragma once

#include "diagnosis/rates/samples.h"
#include "diagnosis/smoke/links.h"

namespace ddpdoctor {

struct DeviceSpeed {
  Product best;  // with the best of each figure from its passed tests
  std::size_t tests = 0;
  Samples samples;
  double usual = 0;  // the best that its model shows
  double baseline = 0;
  bool is_busy = false;
  double share = 1;                  // of the greater of those two; a busy CPU's is by the time that it got
  std::optional<Standing> standing;  // where that is a shortfall
  bool is_grave = false;
  bool is_wanted = false;  // for a retest: as a suspect, or as the yardstick of one

  // A mild shortfall that retests don't bear out is shown to be fit, whatever the noise.
  bool is_slow() const { return standing == Standing::confirmed || (standing && is_grave); }
};

// Those that passed.
std::vector<DeviceSpeed> device_speeds(const RunFacts& facts);

// "cpu" or "cuda:0".
std::string device_name(const Product& product);
// "91 GFLOP/s".
std::string flops_text(double flops);

}  // namespace ddpdoctor
