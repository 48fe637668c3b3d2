#pragma once

#include "diagnosis/judge.h"
#include "diagnosis/rules.h"
#include "facts/run.h"

namespace ddpdoctor {

// These need the facts of a smoke test.
Findings baseline_findings(const RunFacts& facts);
Findings difference_findings(const RunFacts& facts);
Findings link_findings(const RunFacts& facts);
Findings counter_findings(const RunFacts& facts);
Findings compute_findings(const RunFacts& facts);
Findings group_test_findings(const RunFacts& facts);
Findings inventory_findings(const RunFacts& facts);
Findings soak_findings(const RunFacts& facts);
StageSummary soak_stage(const RunFacts& facts);
StageSummary smoke_stage(const RunFacts& facts, SmokeStage stage);

// The members on nodes that no error is about, other than one in the job's own settings.
Positions unblamed_members(const Roster& roster, const Findings& findings);
// The first member of each of those nodes, if the check found the paths to it open.
Positions linkable_nodes(const RunFacts& facts, const Findings& findings);
// Empty where the group can run the collective.
std::string why_no_group_test(const RunFacts& team, const Findings& findings);

// Whether it has too many ranks for one collective.
bool is_tested_in_parts(const Roster& roster);

Fitness fitness_of(const RunFacts& facts, const Diagnosis& diagnosis);

// What a later run can be held to.
Figures figures_of(const RunFacts& facts);
// Only the collective's, and of several parts, the slowest one's.
Figures group_figures(const RunFacts& facts);
std::vector<Inventory> inventories_of(const RunFacts& facts);

}  // namespace ddpdoctor
