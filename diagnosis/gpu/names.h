// One name for a GPU in every finding.
#pragma once

#include "facts/cluster.h"

namespace ddpdoctor {

// Null where NVML was not asked about it.
const GpuHealth* health_of(const ClusterFacts& facts, Position member, int ordinal);

// "GPU 3 (0000:5d:00.0, serial 1654823007)". The number is nvidia-smi's where that is known. CUDA's follows if it is
// another.
std::string gpu_text(const ClusterFacts& facts, Position member, int ordinal);
std::string gpu_text(const Member& member, const GpuHealth& health);
// Only "GPU 3".
std::string short_gpu_text(const ClusterFacts& facts, Position member, int ordinal);

// "pid 4120 (alice, 60 GiB) and pid 4188".
std::string holders_text(const GpuHealth& health);

// The ordinal of a rank's GPU, or -1. `ordinals` is from gpu_ordinals().
int ordinal_of(const RankRoutes& routes, const std::vector<std::vector<int>>& ordinals);

}  // namespace ddpdoctor
