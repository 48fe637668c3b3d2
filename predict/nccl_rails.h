// Which RDMA ports and GIDs NCCL takes, worked out from its settings.
#pragma once

#include <vector>

#include "facts/nccl/nccl.h"
#include "facts/rdma/rdma.h"

namespace ddpdoctor {

// Whether its settings keep NCCL off libibverbs, for sockets or a plugin's own network.
bool is_rdma_switched_off(const NcclSettings& settings);

// Whether NCCL would take the port if it were active.
bool is_admitted(const RdmaPort& port, const NcclSettings& settings);

// The index that recent versions find where NCCL_IB_GID_INDEX is unset.
int automatic_gid_index(const RdmaPort& port, const NcclSettings& settings);

std::vector<Rail> choose_rails(const RdmaView& rdma, const NcclSettings& settings, NcclVersion version);

// An InfiniBand GID carries it where the port can be reached from other subnets.
int routable_lid(const Gid& gid);

}  // namespace ddpdoctor
