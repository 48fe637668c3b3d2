#pragma once

#include "facts/smoke/smoke_run.h"
#include "system/process/child_task.h"

namespace ddpdoctor {

// Multiplies matrices on one core, or on a GPU. `done` may destroy the probe.
struct ProductProbe : ChildTask<Product> {
  ProductProbe(EventLoop& loop, const ProductPlan& plan, const std::string& nccl_path,
               std::function<void(Product)> done);
};

}  // namespace ddpdoctor
