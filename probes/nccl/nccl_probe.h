#pragma once

#include <functional>

#include "facts/launch/launch.h"
#include "facts/nccl/nccl.h"
#include "facts/torch/support.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

// Finds the job's NCCL, reads its settings with `changes` made, predicts its choice of interface and then asks it.
// `done` may destroy the probe.
struct NcclProbe : ChildTask<NcclView> {
  NcclProbe(EventLoop& loop, const Launch& launch, const TorchView& torch, const Changes& changes, Duration limit,
            std::function<void(NcclView)> done);
};

}  // namespace ddpdoctor
