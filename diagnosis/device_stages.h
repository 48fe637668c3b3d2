// The lines of the stages that are about the hosts, their devices and the back ends.
#pragma once

#include "diagnosis/stages.h"

namespace ddpdoctor {

Seen host_stage(const RunFacts& facts);
Seen gpu_stage(const RunFacts& facts);
Seen rdma_stage(const RunFacts& facts);
Seen nccl_stage(const RunFacts& facts);
Seen support_stage(const RunFacts& facts);

}  // namespace ddpdoctor
