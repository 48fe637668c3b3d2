#pragma once

#include "diagnosis/rules.h"
#include "facts/run.h"

namespace ddpdoctor {

Findings bench_findings(const RunFacts& facts);
// The row that a sweep did not finish; empty where it finished all.
std::string sweep_stop_text(const RunFacts& facts);

StageSummary bench_stage(const RunFacts& facts);

}  // namespace ddpdoctor
