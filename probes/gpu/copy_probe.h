#pragma once

#include <functional>
#include <vector>

#include "facts/gpu/gpu.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

// Copies checked data from the host to each GPU, and with `tests_peers`, from each to each other. `limit` is for one
// copy. `done` may destroy the probe.
struct GpuProbe : ChildTask<GpuCopies> {
  GpuProbe(EventLoop& loop, const std::vector<int>& ordinals, bool tests_peers, Duration limit,
           std::function<void(GpuCopies)> done);
};

}  // namespace ddpdoctor
