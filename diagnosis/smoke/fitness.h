#pragma once

// Which nodes a smoke test goes on with, and which it admits.

#include "diagnosis/judge.h"

namespace ddpdoctor {

// The members on nodes that no error is about, other than one in the job's own settings.
Positions unblamed_members(const Roster& roster, const Findings& findings);
// The first member of each of those nodes, if the check found the paths to it open.
Positions linkable_nodes(const RunFacts& facts, const Findings& findings);
// Empty where the group can run the collective.
std::string why_no_group_test(const RunFacts& team, const Findings& findings);

// Whether over half of those who were to come are here. A minority can't tell that it is not the one cut off.
bool is_majority(const RunFacts& facts);

Fitness fitness_of(const RunFacts& facts, const Diagnosis& diagnosis);

// What a later run can be held to.
Figures figures_of(const RunFacts& facts);

}  // namespace ddpdoctor
