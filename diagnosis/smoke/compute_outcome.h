// Each device's speed beside that of its kind, by the same reasoning as the links'.
#pragma once

#include "diagnosis/rates/like_parts.h"
#include "diagnosis/smoke/links.h"

namespace ddpdoctor {

// In one precision.
struct DeviceSpeed : PartSpeed {
  Product best;  // its first test, with the best speeds of all that passed
};

// Those that passed.
std::vector<DeviceSpeed> device_speeds(const RunFacts& facts);

// The baseline's; 0 where it has none.
double saved_flops(const Smoke& smoke, std::string_view model, DataType precision);

// " in bfloat16"; empty for float32.
std::string precision_text(const Product& product);
// "cpu" or "cuda:0".
std::string device_name(const Product& product);
// "91 GFLOP/s".
std::string flops_text(double flops);

}  // namespace ddpdoctor
