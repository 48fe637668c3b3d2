#pragma once

#include "facts/smoke/smoke_run.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

// Multiplies matrices for `length` on one core, or on a GPU. `done` may destroy the probe.
struct ProductProbe : ChildTask<Product> {
  ProductProbe(EventLoop& loop, std::optional<int> gpu, const std::string& nccl_path, Duration length, Duration limit,
               std::function<void(Product)> done);
};

}  // namespace ddpdoctor
