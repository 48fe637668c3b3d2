// What a host looks like from the inside.
#pragma once

#include <optional>
#include <vector>

#include "facts/gpu/gpu.h"
#include "facts/rdma/rdma.h"
#include "system/network/address.h"
#include "system/text/text.h"
#include "system/units.h"

namespace ddpdoctor {

struct InterfaceAddress {
  IpAddress address;
  int prefix_length = 0;
  DDPDOCTOR_FIELDS(address, prefix_length)

  bool covers(const IpAddress& other) const { return address.network(prefix_length) == other.network(prefix_length); }
};

struct Interface {
  std::string name;
  std::vector<InterfaceAddress> addresses;  // in getifaddrs order: Gloo takes the first
  bool running = false;
  int mtu = 0;
  std::optional<Rate> speed;
  std::string mac;
  bool strict_rp_filter = false;  // it drops a packet whose sender the routes would reach by another interface
  DDPDOCTOR_FIELDS(name, addresses, running, mtu, speed, mac, strict_rp_filter)

  // As routes name it, without the label of an alias such as eth0:1.
  std::string device() const { return name.substr(0, name.find(':')); }
  // Whether it is up, and one of its subnets holds that address.
  bool is_on_link(const IpAddress& address) const;

  // By the names that Docker, Podman, libvirt and Kubernetes give their host-local networks.
  bool is_container_bridge() const;
};

// A limit of this process. No value means none.
struct ProcessLimit {
  std::optional<std::uint64_t> soft;
  std::optional<std::uint64_t> hard;
  DDPDOCTOR_FIELDS(soft, hard)
};

// What the job will have of the host.
struct Resources {
  std::optional<Bytes> shm_free;  // none where /dev/shm can't be written
  ProcessLimit memlock;
  ProcessLimit open_files;
  std::string cpu_mask;  // in hexadecimal, from CPU 0 on
  int online_cpus = 0;
  std::optional<double> cpu_quota;     // the cgroup's, in CPUs
  std::optional<Bytes> cgroup_memory;  // left under the tightest limit
  std::string cgroup_id;               // equal for members that share that limit
  std::string machine;                 // equal for containers on one kernel
  DDPDOCTOR_FIELDS(shm_free, memlock, open_files, cpu_mask, online_cpus, cpu_quota, cgroup_memory, cgroup_id, machine)
};

struct Host {
  std::string hostname;
  std::string identity;  // equal for processes that share a hostname and a network stack
  std::vector<Interface> interfaces;
  Port first_ephemeral_port = 0;
  Port last_ephemeral_port = 0;
  int gpus = 0;  // by the driver, or where that gives no answer, by /dev
  int cpus = 1;
  bool names_come_late = false;  // as under Kubernetes or Docker, where a peer's name resolves only once it runs
  std::optional<Resources> resources;
  GpuView cuda;
  RdmaView rdma;
  std::string network_stack;  // equal for containers that use one host's network, whatever their hostnames
  DDPDOCTOR_FIELDS(hostname, identity, interfaces, first_ephemeral_port, last_ephemeral_port, gpus, cpus,
                   names_come_late, resources, cuda, rdma, network_stack)

  // Each is filled in by its probe's inspect(), before the doctor joins the group.
  auto inspected_parts() { return std::tie(resources, cuda, rdma); }

  const Interface* interface_named(std::string_view name) const;
  const Interface* interface_with(const IpAddress& address) const;
  // Whether traffic from this host to the address stays on it.
  bool is_local(const IpAddress& address) const;
  // Whether registering memory for RDMA failed, and the limit on locked memory is why.
  bool lacks_memlock() const;
  // Those that other hosts could plausibly use, IPv4 first.
  std::vector<IpAddress> usable_addresses() const;
};

struct Lookup {
  std::string name;
  std::vector<IpAddress> addresses;  // in the resolver's order
  std::string canonical_name;
  std::string error;
  bool timed_out = false;
  Duration took{};
  DDPDOCTOR_FIELDS(name, addresses, canonical_name, error, timed_out, took)
};

// An interface and the address that Gloo advertises for it.
struct NetDevice {
  std::string interface;
  IpAddress address;
  DDPDOCTOR_FIELDS(interface, address)

  auto operator<=>(const NetDevice&) const = default;
};

// How Gloo came to its devices. `fallback` is PyTorch's loopback; `unknown` means that the lookup never ended.
// name_too_long: PyTorch fails to read the hostname.
DDPDOCTOR_ENUM(Basis, unknown, variable, hostname, fallback, name_too_long)

struct GlooChoice {
  Basis basis = Basis::unknown;
  std::vector<NetDevice> devices;  // one a mesh; none where Gloo would throw
  Strings not_found;               // the names that it would throw for
  DDPDOCTOR_FIELDS(basis, devices, not_found)
};

// The facts about a host that need name lookups.
struct Profile {
  std::optional<Lookup> own_name;  // absent where the job would not look it up
  std::string fqdn;                // what Python's socket.getfqdn() gives
  GlooChoice gloo;
  DDPDOCTOR_FIELDS(own_name, fqdn, gloo)
};

}  // namespace ddpdoctor
