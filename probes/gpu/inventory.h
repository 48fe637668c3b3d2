#pragma once

#include "facts/gpu/gpu.h"
#include "system/environment.h"

namespace ddpdoctor {

// The driver's count, or where it gives no answer, a guess from /dev.
int gpu_count(const GpuView& view, const Environment& environment);

// What the PCI bus and /dev say of a host's accelerators. No device is opened, and no driver is asked.
constexpr std::string_view amd_gpu = "AMD GPU";

// Fills in the view's cards, device files and other accelerators.
void list_accelerators(const Environment& environment, GpuView& view);

}  // namespace ddpdoctor
