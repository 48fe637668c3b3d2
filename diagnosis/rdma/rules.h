#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

// Each node's ports, and the next two.
Findings rdma_findings(const ClusterFacts& facts);
// Rails that are gone, or state a lower rate than their like.
Findings rail_findings(const ClusterFacts& facts);
Findings rdma_path_findings(const ClusterFacts& facts);
// False, with the finding unchanged, where no other GID was shown to work.
bool add_gid_remedy(const ClusterFacts& facts, Finding& finding);

constexpr std::string_view revive_a_port =
    "Ask the administrator to look at its cable and switch port. A port in the state init lacks a subnet manager.";

// "mlx5_3:1, beside GPU 3 (0000:5d:00.0),".
std::string rail_text(const ClusterFacts& facts, Position member, const RdmaPort& port);

StageSummary rdma_stage(const ClusterFacts& facts);

}  // namespace ddpdoctor
