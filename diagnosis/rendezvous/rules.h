#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

// What a doctor that met nobody can say about the way to the master.
Findings join_findings(const ClusterFacts& facts);
Findings store_findings(const ClusterFacts& facts);
Findings reverse_lookup_findings(const ClusterFacts& facts);
Findings c10d_findings(const ClusterFacts& facts);
Findings file_store_findings(const ClusterFacts& facts);

StageSummary rendezvous_stage(const ClusterFacts& facts);

}  // namespace ddpdoctor
