#pragma once

#include "diagnosis/judge.h"
#include "diagnosis/rules.h"
#include "diagnosis/smoke/gpu_paths.h"
#include "facts/run.h"

namespace ddpdoctor {

// These need the facts of a smoke test.
Findings baseline_findings(const RunFacts& facts);
Findings difference_findings(const RunFacts& facts);
Findings link_findings(const RunFacts& facts);
Findings counter_findings(const RunFacts& facts);
Findings compute_findings(const RunFacts& facts);
// What the GPUs showed under load: their bits, heat and PCIe links, their Xids, and counters that grew.
Findings gpu_load_findings(const RunFacts& facts);
Findings copy_speed_findings(const RunFacts& facts);
Findings slow_path_findings(const RunFacts& facts, const std::vector<GpuPath>& paths);
Findings node_test_findings(const RunFacts& facts);
Findings group_test_findings(const RunFacts& facts);
Findings inventory_findings(const RunFacts& facts);
Findings soak_findings(const RunFacts& facts);
StageSummary soak_stage(const RunFacts& facts);
StageSummary smoke_stage(const RunFacts& facts, SmokeStage stage);

// The members on nodes that no error is about, other than one in the job's own settings, and whose GPUs are free.
Positions unblamed_members(const Roster& roster, const Findings& findings);
// The first member of each of those nodes, if the check found the paths to it open.
Positions linkable_nodes(const RunFacts& facts, const Findings& findings);
// Empty where the group can run the collective.
std::string why_no_group_test(const RunFacts& team, const Findings& findings);

// For a part whose shortfall is not confirmed.
void word_doubt(std::string_view subject, std::string_view is_slow, Standing standing, Finding& finding);
// "1410 MHz, 83 C and 690 W of 700; held back by heat".
std::string load_text(const GpuLoad& load);
// Whether its link had fewer lanes under load than its slot is built for.
bool is_narrow(const Member& member, const Product& product);

// Whether it has too many ranks for one collective.
bool is_tested_in_parts(const Roster& roster);

Fitness fitness_of(const RunFacts& facts, const Diagnosis& diagnosis);

// What a later run can be held to.
Figures figures_of(const RunFacts& facts);
// Only the collective's, and of several parts, the slowest one's.
Figures group_figures(const RunFacts& facts);
std::vector<Inventory> inventories_of(const RunFacts& facts);

}  // namespace ddpdoctor
