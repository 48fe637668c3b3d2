// What the rules share. A rule is a pure function from facts to findings, and stages.cpp lists it.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include <fmt/format.h>

#include "diagnosis/blame.h"
#include "diagnosis/finding.h"
#include "facts/cluster.h"
#include "system/containers.h"
#include "system/text/phrases.h"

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

std::string gigabytes_text(Rate rate);

constexpr std::size_t most_evidence = 24;  // lines, where there is one for each pair or row

// Whether the whole group completed rendezvous and collectives, with any remedies. A repaired setting or rank was in
// use throughout, so this is what proves it.
std::optional<std::string> proof_of_launch(const ClusterFacts& facts);
// The launch settings with which that member got there, by flag or variable. Empty without such a proof.
Changes settings_as_tried(const ClusterFacts& facts, Position member);
std::string gloo_proof(const GroupRun& run);

std::string store_proof(const Roster& roster, const StoreTrial& trial);

// Why ranks can't be started on the whole group for a workload; empty where they can.
std::string why_no_ranks(const ClusterFacts& facts, Backend backend, Tensors tensors, bool has_errors,
                         bool is_in_parts = false);

// Through the setting that the launcher really reads: an exported port does nothing against a flag. An empty host is
// left as it is.
void change_master(Fix& fix, const Member& member, const std::string& new_host, Port port);
// Gives the member the master with which another trial passed, unless it arrived with its own.
void change_to_working_master(Fix& fix, const ClusterFacts& facts, Position member);
// Which address the master should be, for a host that might be it.
std::string master_advice(const Member& member);
// A lookup that works, but slowly enough to matter.
inline bool is_slow(const Lookup& lookup) {
  return lookup.timed_out || (lookup.took >= 2s && !lookup.addresses.empty());
}

// One cause is one finding.

// Adds a finding of one node, or its node, evidence and changes to an earlier one that says the same of others.
// A finding shows one summary, so only equal ones can be joined; what they say makes no difference.
void add_or_join(Findings& findings, Finding next);

// Runs a rule on each member, and gathers what it finds as that member's fault.
void add_for_each_member(Findings& findings, const Roster& roster,
                         const std::function<std::optional<Finding>(Position)>& rule);

// Joins findings of different stages that have the same cause.
Findings merged_by_cause(Findings findings);

}  // namespace ddpdoctor
