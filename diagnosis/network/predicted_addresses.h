// What is known of Gloo's and NCCL's addresses without a trial, for members that never met.
#pragma once

#include "diagnosis/finding.h"
#include "facts/run.h"

namespace ddpdoctor {

// Each has its stage. A path that might work is taken to work.
Findings predicted_address_findings(RunFacts facts);

}  // namespace ddpdoctor
