#pragma once

#include "diagnosis/judge.h"

namespace ddpdoctor {

// What one stage has to say.
struct StageSummary {
  bool tested = false;
  std::string detail;
  bool is_needed = true;
  bool says_enough = false;  // although it is untested, its detail is of use beside an error
};

inline StageSummary skipped(std::string reason) { return {false, std::move(reason)}; }
inline StageSummary not_needed(std::string reason) { return {false, std::move(reason), false}; }

// "n[1-3] eth0 10.0.0.1 to 10.0.0.3 | n4 ib0 fd00::4"
std::string choices_text(const Roster& roster, const AddressPlan& plan);

StageSummary smoke_stage(const RunFacts& facts, SmokeStage stage);
StageSummary training_stage(const RunFacts& facts, const Findings& findings);

// One line for each stage: what was seen, or why it was not tested.
std::vector<StageResult> stage_results(const RunFacts& facts, const Findings& findings);

}  // namespace ddpdoctor
