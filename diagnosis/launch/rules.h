#pragma once

#include "diagnosis/rules.h"
#include "facts/run.h"

namespace ddpdoctor {

// Whether over half of those who were to come are here. A minority can't tell that it is not the one cut off.
bool is_majority(const ClusterFacts& facts);

// Doctors that left before the end.
Findings departure_findings(const RunFacts& facts);

// Hosts on which ssh could not start one.
Findings absentee_findings(const ClusterFacts& facts);
// Settings that PyTorch would reject.
Findings setting_findings(const ClusterFacts& facts);
Findings backend_findings(const ClusterFacts& facts);
// Sweeps and training runs that differ, or that the group can't run.
Findings workload_setting_findings(const ClusterFacts& facts);

// Ranks and counts that contradict each other.
Findings roster_findings(const ClusterFacts& facts);
// PyTorch's.
const Strings& known_backends();
// One that a member asked for and the doctor can't run, such as mpi; empty if there is none.
std::string untested_backend(const Roster& roster);
// Ranks that never came, unless a fault of the rendezvous kept this doctor from meeting them.
void add_absent_ranks(const ClusterFacts& facts, Findings& findings);

StageSummary launch_stage(const ClusterFacts& facts);

// The shell line that starts the job's process number `index` of `count` with this launch's settings.
std::string launch_line(const Launch& launch, int index, int count);

}  // namespace ddpdoctor
