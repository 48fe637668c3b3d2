#pragma once

#include <memory>
#include <optional>

#include "collectives/communicator.h"
#include "collectives/gpu_lane.h"
#include "devices/nccl_library.h"

namespace ddpdoctor {

// NCCL on the lane's GPU and stream, with the lane's timeout. Rank 0's ticket is the id, and the others' are empty.
// Dropping it aborts whatever is under way.
std::unique_ptr<Communicator> nccl_communicator(std::unique_ptr<NcclLibrary> library, GpuLane& lane, int rank,
                                                int size);

// The address that a library of this version would dial for the ticket.
std::optional<IpAddress> root_in_ticket(const Ticket& ticket, NcclVersion version);

}  // namespace ddpdoctor
