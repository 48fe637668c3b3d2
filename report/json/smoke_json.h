#pragma once

// A smoke test's part of the JSON report.

#include <nlohmann/json_fwd.hpp>

#include "diagnosis/judge.h"

namespace ddpdoctor {

// The diagnosis must have a fitness.
nlohmann::ordered_json smoke_json(const RunFacts& facts, const Diagnosis& diagnosis);

}  // namespace ddpdoctor
