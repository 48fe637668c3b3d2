#pragma once

#include <memory>

#include "collectives/communicator.h"
#include "collectives/gpu_lane.h"

namespace ddpdoctor {

// Gives a communicator for host memory CUDA tensors, as PyTorch does for Gloo: each call copies them to pinned memory
// and back.
std::unique_ptr<Communicator> staged_through_host(std::unique_ptr<Communicator> inner, GpuLane& lane);

}  // namespace ddpdoctor
