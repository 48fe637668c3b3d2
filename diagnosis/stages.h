#pragma once

#include "diagnosis/judge.h"

namespace ddpdoctor {

// One line for each stage: what was seen, or why it was not tested.
std::vector<StageResult> stage_results(const RunFacts& facts, const Findings& findings);

}  // namespace ddpdoctor
