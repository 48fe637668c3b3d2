#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

// Libraries that are absent or differ, and hosts that NCCL can't tell apart.
Findings nccl_library_findings(const ClusterFacts& facts);
Findings nccl_address_findings(const ClusterFacts& facts);
Findings nccl_setting_findings(const ClusterFacts& facts);
// Fast ways that NCCL's log shows it to have gone without.
Findings nccl_route_findings(const ClusterFacts& facts);
constexpr std::string_view nvls_advice =
    "Have the administrator reset the GPUs and restart nvidia-fabricmanager, or reboot the node.";
// Adds what real NCCL showed: to the findings that account for it, where there are any.
void add_nccl_outcome(const ClusterFacts& facts, Findings& findings);
std::string nccl_proof(const GroupRun& run);

StageSummary nccl_stage(const ClusterFacts& facts);

}  // namespace ddpdoctor
