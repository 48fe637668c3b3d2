#include "facts/host/host.h"

#include <algorithm>

#include "system/containers.h"

namespace ddpdoctor {

bool Interface::is_container_bridge() const {
  constexpr std::array prefixes{"docker", "podman", "virbr", "lxcbr", "lxdbr", "cni", "flannel", "kube-"};
  constexpr std::size_t docker_network_length = 15;  // "br-" and twelve hexadecimal digits
  return std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); }) ||
         (name.starts_with("br-") && name.size() == docker_network_length && from_hex(name.substr(3)));
}

const Interface* Host::interface_named(std::string_view name) const {
  return first_where(interfaces, [&](const Interface& interface) { return interface.name == name; });
}

const Interface* Host::interface_with(const IpAddress& address) const {
  const auto matches = [&](const InterfaceAddress& own) {
    if (own.address.ipv6 != address.ipv6) return false;
    return own.address.bytes == address.bytes || (own.address.is_loopback() && address.is_loopback());
  };
  return first_where(interfaces, [&](const Interface& each) { return std::ranges::any_of(each.addresses, matches); });
}

bool Interface::is_on_link(const IpAddress& address) const {
  const auto covers_it = [&](const InterfaceAddress& own) { return own.covers(address); };
  return running && address.is_routable() && std::ranges::any_of(addresses, covers_it);
}

bool Host::is_local(const IpAddress& address) const {
  return address.is_loopback() || address.is_unspecified() || interface_with(address) != nullptr;
}

std::vector<IpAddress> Host::usable_addresses() const {
  std::vector<IpAddress> usable;
  for (const auto& interface : interfaces) {
    if (!interface.running || interface.is_container_bridge()) continue;
    for (const auto& own : interface.addresses) {
      if (own.address.is_routable()) usable.push_back(own.address);
    }
  }
  std::ranges::stable_sort(usable, {}, &IpAddress::ipv6);
  return usable;
}

bool Host::lacks_memlock() const {
  const auto& attempt = rdma.registration;
  return attempt && !attempt->error.empty() && resources &&
         resources->memlock.soft.value_or(attempt->size) < attempt->size;
}

}  // namespace ddpdoctor
