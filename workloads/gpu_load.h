// The load that a smoke test puts on one GPU. Call these in a child.
#pragma once

#include "collectives/gpu_lane.h"
#include "facts/smoke/smoke_run.h"

namespace ddpdoctor {

// Multiplies by cuBLAS, and fills in `product`. It stops when another process has the GPU, and the end of this process
// then frees it. `alive` is called between steps.
void load_gpu(const ProductPlan& plan, const std::string& nccl_path, const std::function<void()>& alive,
              Product& product);

// Passes a pattern and its inverse through most of the free memory. `meanwhile` may throw to end it.
void test_gpu_memory(GpuLane& lane, const std::function<void()>& meanwhile, Product& product);

}  // namespace ddpdoctor
