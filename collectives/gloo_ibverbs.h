#pragma once

#include <memory>
#include <optional>

#include "collectives/communicator.h"
#include "facts/rdma/rdma.h"

namespace ddpdoctor {

// Gloo over RDMA. It has only allreduce and the barrier, and one communicator a process.
std::unique_ptr<Communicator> gloo_over_ibverbs(const RdmaPort& port, int gid_index, int rank, int size,
                                                Duration timeout);

// The GID that one of its tickets points to.
std::optional<IpAddress> gid_in_ticket(const Ticket& ticket);

}  // namespace ddpdoctor
