#pragma once

#include "facts/gpu/gpu.h"
#include "system/environment.h"

namespace ddpdoctor {

// The driver's count, or where it gives no answer, a guess from /dev.
int gpu_count(const GpuView& view, const Environment& environment);

// Whether this process is in a pid namespace other than the host's.
bool has_own_pids();

constexpr std::string_view amd_gpu = "AMD GPU";

// Fills in the view's cards, device files and other accelerators. No device is opened, and no driver is asked.
void list_accelerators(const Environment& environment, GpuView& view);

}  // namespace ddpdoctor
