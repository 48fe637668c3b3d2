#pragma once

#include "facts/host/host.h"
#include "predict/nccl_interfaces.h"
#include "system/environment.h"

namespace ddpdoctor {

// With every interface and address, however many, and without touching a device. It throws where the kernel is stuck.
Host inspect_network(const Environment& environment, Duration limit);
// The same with its resources and devices. It waits at most `limit` for the GPU and RDMA drivers.
Host inspect_host(const Environment& environment, Duration limit);

std::vector<Interface> list_interfaces();
// In the order of getifaddrs, which is the order in which NCCL looks at them.
std::vector<ListedAddress> list_addresses();

// The same host within the limits for a roster, keeping the interfaces that matter most.
Host abridged(Host host, const Environment& environment);

}  // namespace ddpdoctor
