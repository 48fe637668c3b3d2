#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

// Each node's ports, and the next one.
Findings rdma_findings(const ClusterFacts& facts);
Findings rdma_path_findings(const ClusterFacts& facts);
// False, with the finding unchanged, where no other GID was shown to work.
bool add_gid_remedy(const ClusterFacts& facts, Finding& finding);

StageSummary rdma_stage(const ClusterFacts& facts);

}  // namespace ddpdoctor
