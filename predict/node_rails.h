// A node's rails: the RDMA ports that its GPUs use, as against those for storage or management.
#pragma once

#include <map>
#include <set>

#include "facts/launch/roster.h"
#include "facts/ranks/ranks.h"

namespace ddpdoctor {

using Rails = std::vector<Rail>;

// The cards of the GPUs that a node's ranks take; with no `ordinals`, of all that it has.
std::vector<PciCard> cards_in_use(const Roster& roster, const Positions& members,
                                  const std::vector<std::vector<int>>& ordinals);

// Those of NCCL's candidates that it would take for one of these GPUs. A port with no place on the bus stays.
Rails nearest_to(const std::vector<PciCard>& gpus, const RdmaView& rdma, const Rails& candidates);

// The names of the devices that NCCL's log shows on each node.
std::map<std::string, std::set<std::string>> devices_in_use(const Roster& roster,
                                                            const std::vector<RankRoutes>& routes);

struct NodeRail {
  Position member = 0;
  Rail rail;
  const Host* host = nullptr;

  const RdmaPort& port() const { return host->rdma.ports[rail.port]; }
};
using NodeRails = std::vector<NodeRail>;

// Each port once. `rails` is by member.
NodeRails rails_of(const Roster& roster, const Positions& members, const std::vector<Rails>& rails);

// For each of `own`, the port of the other node that is on the same rail, or null. Names say nothing: they differ
// between like nodes.
std::vector<const NodeRail*> counterparts(const NodeRails& own, const NodeRails& others);

}  // namespace ddpdoctor
