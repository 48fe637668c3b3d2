// The rules: pure functions from facts to findings, one file for each. judge() calls them in this order.
#pragma once

#include "diagnosis/finding.h"
#include "facts/run.h"

namespace ddpdoctor {

// Doctors that left before the end.
Findings departure_findings(const RunFacts& facts);

// Settings that PyTorch would reject.
Findings setting_findings(const RunFacts& facts);
Findings backend_findings(const RunFacts& facts);
// Sweeps that differ, or that the group can't run.
Findings sweep_setting_findings(const RunFacts& facts);
// Ranks and counts that contradict each other.
Findings roster_findings(const RunFacts& facts);
// Ranks that never came. Only for a doctor that nothing else kept from meeting them.
Findings absence_findings(const RunFacts& facts);

// What a doctor that met nobody can say about the way to the master.
Findings approach_findings(const RunFacts& facts);
Findings store_findings(const RunFacts& facts);
Findings c10d_findings(const RunFacts& facts);
Findings file_store_findings(const RunFacts& facts);

// These two, with the remedy that was found for them.
Findings address_findings(const RunFacts& facts);
// Faults in which addresses Gloo chose.
Findings choice_findings(const RunFacts& facts, const Survey& survey);
// Faults on the way between addresses.
Findings path_findings(const RunFacts& facts, const Survey& survey);

Findings collective_findings(const RunFacts& facts);
Findings idle_findings(const RunFacts& facts);
Findings bench_findings(const RunFacts& facts);

// What the rules share.

// Whether the whole group completed rendezvous and collectives, with any remedies. A repaired setting or rank was in
// use throughout, so this is what proves it.
std::optional<std::string> proof_of_launch(const RunFacts& facts);
std::string gloo_proof(const GlooRun& run);
std::string store_proof(const Roster& roster, const StoreTrial& trial);
Findings rank_failure_findings(const Roster& roster, const std::vector<RankFailure>& failures);
// The row that a sweep did not finish; empty where it finished all.
std::string sweep_stop_text(const RunFacts& facts);
// Whether a member asked for a back end or device that this version can't exercise.
bool asks_beyond_gloo(const Launch& launch);
// Which address the master should be, for a host that might be it.
std::string master_advice(const Member& member);
// A lookup that works, but slowly enough to matter.
inline bool is_slow(const Lookup& lookup) {
  return lookup.timed_out || (lookup.took >= 2s && !lookup.addresses.empty());
}

}  // namespace ddpdoctor
