#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

// The job's PyTorch, and collectives within a node.
Findings support_findings(const ClusterFacts& facts);
// Whether the job is a CPU job on GPU nodes: nobody asked for GPUs, and no --python has CUDA.
bool has_only_cpu_pytorch(const ClusterFacts& facts);

StageSummary support_stage(const ClusterFacts& facts);

}  // namespace ddpdoctor
