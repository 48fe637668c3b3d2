#pragma once

#include "facts/bench/bench.h"
#include "facts/host/host.h"
#include "facts/smoke/smoke_run.h"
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

// What this machine, each cgroup above this process and its own limits leave for buffers. `root` is for tests.
std::vector<MemoryPool> memory_pools(const std::string& root = "");

// Containers on one machine are different nodes that share its memory, and this.
std::string machine_id(const std::string& root = "");

// Watches the CPUs, one interface and the RDMA ports for a moment, and reads their error counters. A driver can hang:
// call it in a child. `root` is for tests.
Vitals read_vitals(const Host& host, const std::string& interface, const std::string& root = "");

}  // namespace ddpdoctor
