#pragma once

#include "diagnosis/judge.h"

namespace ddpdoctor {

// The format that docs/report.md describes. Scripts rely on it: add fields freely, never rename or remove one.
std::string json_report(const RunFacts& facts, const Diagnosis& diagnosis, Position self);

}  // namespace ddpdoctor
