#pragma once

// A smoke test's part of the report, written and read back.

#include <nlohmann/json_fwd.hpp>

#include "diagnosis/judge.h"

namespace ddpdoctor {

// The diagnosis must have a fitness.
nlohmann::ordered_json smoke_json(const RunFacts& facts, const Diagnosis& diagnosis);

struct SavedFigures {
  Figures figures;
  std::string error;  // if not empty, why the report can't be a baseline
};

SavedFigures saved_figures(std::string_view report);

}  // namespace ddpdoctor
