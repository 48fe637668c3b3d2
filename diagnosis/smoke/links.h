// The model of the links, with what a smoke test knows of its nodes.
#pragma once

#include "diagnosis/rates/link_outcome.h"
#include "facts/run.h"

namespace ddpdoctor {

// Of the time of a node's CPUs: past it, other work can slow a test.
constexpr double busy_cpu_share = 0.25;
constexpr Rate busy_traffic{10e6 / 8};

// It points into `survey`.
LinkOutcome links_of(const RunFacts& facts, const LinkSurvey& survey);

// Null over TCP.
const RdmaPort* port_on(const RunFacts& facts, const LinkSurvey& survey, Position node);
// Without one, a rail that is far behind the others is held to them instead.
bool has_baseline(const RunFacts& facts, const LinkSurvey& survey);

// Whether --min-link is about it: RDMA where there is any, since TCP then only sets a job up.
bool carries_the_job(const RunFacts& facts, const LinkSurvey& survey);

// "; the slowest path ...", for each network; empty where no link was tested.
std::string slowest_path_text(const RunFacts& facts);
Strings links_not_looked_at(const RunFacts& facts);

// Of a node, which is named by its first member.
const NodeState& state_of(const RunFacts& facts, Position node);
// By member, the one that the job would use; null where that is not known, or is loopback.
std::vector<const Interface*> job_interfaces(const RunFacts& facts);

// Of a smoke test's allreduce.
inline Rate bus_bandwidth_of(const Row& row, int ranks) {
  return row.step.bus_bandwidth(ranks, std::min(row.in_place.p50, row.out_of_place.p50));
}

// "55%".
std::string share_text(double share);

}  // namespace ddpdoctor
