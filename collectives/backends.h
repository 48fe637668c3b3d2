// The libraries behind a Communicator.
#pragma once

#include <memory>
#include <optional>

#include "collectives/communicator.h"
#include "collectives/gpu_lane.h"
#include "devices/nccl_library.h"
#include "facts/rdma/rdma.h"

namespace ddpdoctor {

// Gloo over TCP. A ticket holds a port and no address, so a peer's can't point a rank at another host.
std::unique_ptr<Communicator> gloo_over_tcp(const IpAddress& address, int rank, int size, Duration timeout,
                                            Algorithm algorithm);

// Gloo over RDMA. It has only allreduce and the barrier, and one communicator a process.
std::unique_ptr<Communicator> gloo_over_ibverbs(const RdmaPort& port, int gid_index, int rank, int size,
                                                Duration timeout);

// The GID that one of its tickets points to.
std::optional<IpAddress> gid_in_ticket(const Ticket& ticket);

// NCCL on the lane's GPU and stream, with the lane's timeout. Rank 0's ticket is the id, and the others' are empty.
// Dropping it aborts whatever is under way.
std::unique_ptr<Communicator> nccl_communicator(std::unique_ptr<NcclLibrary> library, GpuLane& lane, int rank,
                                                int size);

// The address that a library of this version would dial for the ticket.
std::optional<IpAddress> root_in_ticket(const Ticket& ticket, NcclVersion version);

// Gives a communicator for host memory CUDA tensors, as PyTorch does for Gloo: each call copies them to pinned memory
// and back.
std::unique_ptr<Communicator> staged_through_host(std::unique_ptr<Communicator> inner, GpuLane& lane);

}  // namespace ddpdoctor
