#pragma once

#include "diagnosis/judge.h"

namespace ddpdoctor {

// For the facts of `ps`.
Diagnosis judge_processes(const RunFacts& facts);

}  // namespace ddpdoctor
