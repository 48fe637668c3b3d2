// The settings behind each workaround, which trials apply and fixes print.
#pragma once

#include <vector>

#include "facts/cluster.h"

namespace ddpdoctor {

Changes changes_for(const ClusterFacts& facts, Workaround workaround, Position member);

// All that were in force on a member when its node's trial ended, and then those of `trial`.
Changes changes_in_force(const ClusterFacts& facts, const NcclTrial& trial, Position member);

// The trial of all ranks; null where there was none.
const NcclTrial* whole_nccl_trial(const ClusterFacts& facts);

// The RDMA ports that NCCL will use on each member.
std::vector<std::vector<Rail>> chosen_rails(const Roster& roster, const std::vector<NcclView>& views);

// The same after the gid workaround.
std::vector<std::vector<Rail>> rails_with_automatic_gids(const Roster& roster, const std::vector<NcclView>& views);

// The addresses that Gloo will listen on.
AddressPlan gloo_plan(const std::vector<Profile>& profiles);

// The addresses that NCCL will listen on: the bootstrap's, and then any others that may carry data between nodes.
AddressPlan nccl_plan(const Roster& roster, const std::vector<NcclView>& views);

}  // namespace ddpdoctor
