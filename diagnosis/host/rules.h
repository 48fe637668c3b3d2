#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

// Limits that matter for this job.
Findings host_findings(const ClusterFacts& facts);

StageSummary host_stage(const ClusterFacts& facts);

}  // namespace ddpdoctor
