#include "probes/host/host.h"

#include <ifaddrs.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "facts/limits.h"
#include "probes/network/route.h"
#include "system/containers.h"
#include "system/crypto.h"
#include "system/fd.h"
#include "system/files.h"
#include "system/process/child_task.h"

namespace ddpdoctor {
namespace {

int prefix_length_of(const sockaddr* netmask) {
  int bits = 0;
  for (const auto byte : Endpoint::from(netmask).value_or(Endpoint{}).address.bytes) bits += std::popcount(byte);
  return bits;
}

Interface describe(const ifaddrs& entry, const Fd& socket) {
  Interface interface{.name = entry.ifa_name, .running = (entry.ifa_flags & IFF_RUNNING) != 0};
  ifreq request{};
  interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (::ioctl(socket.get(), SIOCGIFMTU, &request) == 0) interface.mtu = request.ifr_mtu;
  const auto megabits = parse_integer(trim(read_file("/sys/class/net/" + interface.name + "/speed").value_or("")));
  if (megabits && *megabits > 0) interface.speed = Rate::from_megabits(static_cast<double>(*megabits));
  const auto rp_filter = [](const std::string& device) {
    return parse_integer(trim(read_file("/proc/sys/net/ipv4/conf/" + device + "/rp_filter").value_or(""))).value_or(0);
  };
  interface.strict_rp_filter = std::max(rp_filter("all"), rp_filter(interface.device())) == 1;
  return interface;
}

std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> first_entry() {
  ifaddrs* first = nullptr;
  return {::getifaddrs(&first) == 0 ? first : nullptr, ::freeifaddrs};
}

// A stuck network driver keeps a lock of the kernel's, and whoever asks about interfaces then waits for good.
void require_answering_kernel(Duration limit) {
  limit = std::max<Duration>(limit, 10s);  // a node that is only busy must not give up here
  const auto ask = [](const auto& /*report*/) { list_interfaces(); };
  if (run_in_child<std::string>(Clock::now() + limit, ask).timed_out)
    throw std::runtime_error("the kernel did not list this node's network interfaces within " + duration_text(limit) +
                             ". A network driver may be stuck: see dmesg");
}

std::string network_stack_of(const Host& host) {
  struct stat network_namespace{};
  ::stat("/proc/self/ns/net", &network_namespace);
  // Virtual machines restored from one snapshot share the rest, but not an address.
  const auto usable = host.usable_addresses();
  const Strings parts{read_file("/proc/sys/kernel/random/boot_id").value_or(""),
                      std::to_string(network_namespace.st_ino), usable.empty() ? "" : usable.front().text()};
  return sign("network", join(parts, "\n")).substr(0, random_id_length);
}

bool runs_in_a_container(const Environment& environment) {
  const auto resolver = words(read_file("/etc/resolv.conf").value_or(""));
  // Docker's own name server, and Podman's domain.
  return environment.contains("KUBERNETES_SERVICE_HOST") || contains(resolver, "127.0.0.11") ||
         contains(resolver, "dns.podman");
}

}  // namespace

std::vector<Interface> list_interfaces() {
  const auto first = first_entry();
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first.get(); entry != nullptr; entry = entry->ifa_next) {
    auto* interface = first_where(interfaces, [&](const Interface& known) { return known.name == entry->ifa_name; });
    if (interface == nullptr) interface = &interfaces.emplace_back(describe(*entry, socket));
    if (const auto endpoint = Endpoint::from(entry->ifa_addr)) {
      interface->addresses.push_back({endpoint->address, prefix_length_of(entry->ifa_netmask)});
    } else if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_PACKET) {
      const auto* link = reinterpret_cast<const sockaddr_ll*>(entry->ifa_addr);
      interface->mac = mac_text({reinterpret_cast<const char*>(link->sll_addr), link->sll_halen});
    }
  }
  return interfaces;
}

std::vector<ListedAddress> list_addresses() {
  const auto first = first_entry();
  std::vector<ListedAddress> listed;
  for (const ifaddrs* entry = first.get(); entry != nullptr; entry = entry->ifa_next) {
    const auto endpoint = Endpoint::from(entry->ifa_addr);
    if (!endpoint) continue;
    listed.push_back({entry->ifa_name,
                      {endpoint->address, prefix_length_of(entry->ifa_netmask)},
                      (entry->ifa_flags & IFF_RUNNING) != 0});
  }
  return listed;
}

Host inspect_network(const Environment& environment, Duration limit) {
  require_answering_kernel(limit);
  utsname names{};
  ::uname(&names);
  Host host{.hostname = names.nodename, .interfaces = list_interfaces()};
  host.network_stack = network_stack_of(host);
  host.identity = sign("host", host.network_stack + host.hostname).substr(0, random_id_length);
  host.names_come_late = runs_in_a_container(environment);
  if (const auto range = words(read_file("/proc/sys/net/ipv4/ip_local_port_range").value_or("")); range.size() == 2) {
    host.first_ephemeral_port = static_cast<Port>(parse_integer(range[0]).value_or(0));
    host.last_ephemeral_port = static_cast<Port>(parse_integer(range[1]).value_or(0));
  }
  return host;
}

Host abridged(Host host, const Environment& environment) {
  auto& interfaces = host.interfaces;
  if (interfaces.size() > limits::interfaces) {
    const auto named = split(value_of(environment, "GLOO_SOCKET_IFNAME"), ',');
    std::ranges::stable_sort(interfaces, std::greater{}, [&](const Interface& interface) {
      const bool addressed = !interface.addresses.empty() && !interface.addresses.front().address.is_link_local();
      return std::tuple(contains(named, interface.name), addressed, !interface.is_container_bridge());
    });
    interfaces.resize(limits::interfaces);
  }
  for (auto& interface : interfaces)
    interface.addresses.resize(std::min(interface.addresses.size(), limits::addresses));
  return host;
}

}  // namespace ddpdoctor
