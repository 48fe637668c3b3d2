// The settings behind each workaround, which trials apply and fixes print.
#pragma once

#include <vector>

#include "facts/cluster.h"

namespace ddpdoctor {

Changes changes_for(const ClusterFacts& facts, Workaround workaround, Position member);

// Whether the run's log shows what this workaround switches off.
bool was_seen_in_use(Workaround workaround, const GroupRun& run);

// All that were in force on a member when its node's trial ended, and then those of `trial`.
Changes changes_in_force(const ClusterFacts& facts, const NcclTrial& trial, Position member);

// The trial of all ranks; null where there was none.
const NcclTrial* whole_nccl_trial(const ClusterFacts& facts);

// The RDMA ports that NCCL will use on each member, by its settings and the PCI tree.
std::vector<std::vector<Rail>> chosen_rails(const Roster& roster, const std::vector<NcclView>& views);
// Those that it did use, by its log. Empty unless that shows some on every node.
std::vector<std::vector<Rail>> logged_rails(const ClusterFacts& facts);
// Those, or failing that, the chosen ones.
std::vector<std::vector<Rail>> rails_in_use(const ClusterFacts& facts);

// The chosen ones after the gid workaround.
std::vector<std::vector<Rail>> rails_with_automatic_gids(const Roster& roster, const std::vector<NcclView>& views);

// The addresses that Gloo will listen on.
AddressPlan gloo_plan(const std::vector<Profile>& profiles);

// The addresses that NCCL will listen on: the bootstrap's, and then any others that may carry data between nodes.
AddressPlan nccl_plan(const Roster& roster, const std::vector<NcclView>& views);

}  // namespace ddpdoctor
