// The lines of the stages that are about the hosts, their devices and the back ends.
#pragma once

#include "diagnosis/stages.h"

namespace ddpdoctor {

StageSummary host_stage(const RunFacts& facts);
StageSummary gpu_stage(const RunFacts& facts);
StageSummary rdma_stage(const RunFacts& facts);
StageSummary nccl_stage(const RunFacts& facts);
StageSummary support_stage(const RunFacts& facts);

}  // namespace ddpdoctor
