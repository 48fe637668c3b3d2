#pragma once

#include "diagnosis/rules.h"

namespace ddpdoctor {

// The next two, with the remedy that was found for them.
Findings address_findings(const ClusterFacts& facts);
// Faults in which addresses Gloo chose.
Findings choice_findings(const ClusterFacts& facts, const Survey& survey);
// Faults on the way between addresses.
Findings path_findings(const ClusterFacts& facts, const Survey& survey);
Findings route_findings(const Roster& roster, const Survey& survey);
// Whether one of those accounts for the fault.
bool is_due_to_a_route(const Roster& roster, const Survey& survey, const PathFault& fault);
std::string route_advice(const std::string& interface);
// Empty where each of the member's cards has subnets of its own.
std::string overlap_text(const Member& member);
Findings idle_findings(const ClusterFacts& facts);
// Whether another interface is the whole cure, rather than a way around a fault that remains.
bool is_about_choice(const Finding& finding);

StageSummary address_stage(const ClusterFacts& facts);
StageSummary idle_stage(const ClusterFacts& facts);
// "n[1-3] eth0 10.0.0.1 to 10.0.0.3 | n4 ib0 fd00::4"
std::string choices_text(const Roster& roster, const AddressPlan& plan);

// For members that never met, without a trial. Each has its stage. A path that might work is taken to work.
Findings predicted_address_findings(ClusterFacts facts);

// Plans that GLOO_SOCKET_IFNAME can bring about, by link speed and then by how few members they change. A few at most.
std::vector<AddressPlan> candidate_plans(const Roster& roster, const AddressPlan& current);

// The value of GLOO_SOCKET_IFNAME that selects these devices.
std::string ifname_value(const std::vector<NetDevice>& devices);

// The members that advertise a link-local address to other nodes.
Positions link_local_members(const Roster& roster, const AddressPlan& plan);

}  // namespace ddpdoctor
