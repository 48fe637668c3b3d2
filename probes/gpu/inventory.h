#pragma once

#include "facts/gpu/gpu.h"
#include "system/environment.h"

namespace ddpdoctor {

// Asks the CUDA driver, in child processes, and waits at most `limit` in all.
GpuView inspect_gpus(const Environment& environment, Duration limit);

// The driver's count, or where it gives no answer, a guess from /dev.
int gpu_count(const GpuView& view, const Environment& environment);

}  // namespace ddpdoctor
