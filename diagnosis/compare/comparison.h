#pragma once

#include "diagnosis/judge.h"

namespace ddpdoctor {

struct JudgedRun {
  const RunFacts& facts;
  const Diagnosis& diagnosis;
};

// What has changed, what has become slower beyond noise, and which findings are new. Both runs must have nodes.
Diagnosis compare_runs(const JudgedRun& earlier, const JudgedRun& later);

}  // namespace ddpdoctor
