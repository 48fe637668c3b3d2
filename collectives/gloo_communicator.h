#pragma once

#include <memory>

#include "collectives/communicator.h"

namespace ddpdoctor {

// Gloo over TCP. A ticket holds a port and no address, so a peer's can't point a rank at another host.
std::unique_ptr<Communicator> gloo_over_tcp(const IpAddress& address, int rank, int size, Duration timeout,
                                            Algorithm algorithm);

}  // namespace ddpdoctor
