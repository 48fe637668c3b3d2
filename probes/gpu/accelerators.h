// What the PCI bus and /dev say of a host's accelerators. No device is opened, and no driver is asked.
#pragma once

#include <string_view>

#include "facts/gpu/gpu.h"
#include "system/environment.h"

namespace ddpdoctor {

constexpr std::string_view amd_gpu = "AMD GPU";

// Fills in the view's cards, device files and other accelerators.
void list_accelerators(const Environment& environment, GpuView& view);

}  // namespace ddpdoctor
