// Groups that were meant to be one job and never met, judged together from their reports.
#pragma once

#include "diagnosis/judge.h"

namespace ddpdoctor {

// All their members as one roster, with what each knew of itself. No path between two groups was tried.
struct JointRun {
  const std::vector<GroupRecord>& groups;
  RunFacts facts;
  std::vector<std::size_t> group_of;  // by member
};

struct Separation {
  Findings findings;
  std::set<std::size_t> explained;  // the groups whose own guesses these replace
  Strings notes;
};

// Why they did not meet.
Separation separation_of(const JointRun& joint_run);

// There must be two or more, the largest first, each with members of its own. It gives their nodes unique names.
Diagnosis judge_together(std::vector<GroupRecord>& groups);

}  // namespace ddpdoctor
