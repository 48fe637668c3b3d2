// Which other interfaces are worth trying for Gloo.
#pragma once

#include "diagnosis/finding.h"
#include "facts/network/paths.h"

namespace ddpdoctor {

// Plans that GLOO_SOCKET_IFNAME can bring about, by link speed and then by how few members they change. A few at most.
std::vector<AddressPlan> candidate_plans(const Roster& roster, const AddressPlan& current);

// The value of GLOO_SOCKET_IFNAME that selects these devices.
std::string ifname_value(const std::vector<NetDevice>& devices);

// The members that advertise a link-local address to other nodes.
Positions link_local_members(const Roster& roster, const AddressPlan& plan);

}  // namespace ddpdoctor
