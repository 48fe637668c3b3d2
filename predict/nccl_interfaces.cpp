#include "predict/nccl_interfaces.h"

#include <algorithm>
#include <cstdlib>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_interfaces = 16;

class Chooser {
 public:
  Chooser(const std::vector<ListedAddress>& listed, const NcclSettings& settings, NcclVersion version)
      : listed_(listed), family_(settings.text("NCCL_SOCKET_FAMILY")), is_recent_(version.is_at_least(28)) {}

  std::vector<NetDevice> by_names(std::string_view text) const {
    const NcclNameList names(text, most_interfaces);
    std::vector<NetDevice> found;
    for (const auto& [interface, own, running] : listed_) {
      const bool ipv6 = own.address.ipv6;
      const bool is_usable = (running || !is_recent_) && family_ != (ipv6 ? "AF_INET" : "AF_INET6") &&
                             !(ipv6 && own.address.is_loopback());
      const bool is_new = std::ranges::count(found, interface, &NetDevice::interface) == 0;
      if (is_usable && is_new && names.admits(interface) && found.size() < most_interfaces) {
        found.push_back({interface, own.address});
      }
    }
    return found;
  }

  // Carrier and NCCL_SOCKET_FAMILY don't count here.
  std::vector<NetDevice> by_subnet(const std::optional<IpAddress>& address) const {
    const auto* match = first_where(listed_, [&](const ListedAddress& each) {
      return address && each.own.address.scope == address->scope && each.own.covers(*address);
    });
    return match != nullptr ? std::vector<NetDevice>{{match->interface, match->own.address}} : std::vector<NetDevice>{};
  }

  std::vector<NetDevice> by_default(const std::optional<IpAddress>& comm_id) const {
    auto found = by_names("ib");
    if (found.empty()) found = by_subnet(comm_id);
    for (const auto* pass : {is_recent_ ? "^docker,lo,virbr" : "^docker,lo", "docker", "lo", "virbr"}) {
      if (found.empty()) found = by_names(pass);
    }
    return found;
  }

 private:
  const std::vector<ListedAddress>& listed_;
  std::string family_;
  bool is_recent_;
};

}  // namespace

NcclNameList::NcclNameList(std::string_view text, std::size_t most_entries) : excludes_(text.starts_with('^')) {
  if (excludes_) text.remove_prefix(1);
  is_exact_ = text.starts_with('=');
  if (is_exact_) text.remove_prefix(1);
  for (const auto& entry : split(text, ',')) {
    const auto colon = entry.find(':');
    if (entry.empty() || colon == 0 || entries_.size() == most_entries) continue;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): as lenient as NCCL is
    const int port = colon == std::string::npos ? -1 : std::atoi(&entry[colon + 1]);
    entries_.push_back({entry.substr(0, colon), port == -1 ? std::nullopt : std::optional(port)});
  }
}

bool NcclNameList::admits(std::string_view name, std::optional<int> port) const {
  const auto matches = [&](const Entry& entry) {
    return (is_exact_ ? name == entry.name : name.starts_with(entry.name)) &&
           (!port || !entry.port || port == entry.port);
  };
  return (entries_.empty() || std::ranges::any_of(entries_, matches)) != excludes_;
}

NcclChoice choose_as_nccl(const std::vector<ListedAddress>& listed, const NcclSettings& settings,
                          const std::optional<IpAddress>& comm_id, NcclVersion version) {
  const Chooser chooser(listed, settings, version);
  const auto names = settings.text("NCCL_SOCKET_IFNAME");
  NcclChoice choice{.sockets = names.size() > 1 ? chooser.by_names(names) : chooser.by_default(comm_id)};
  const auto first = settings.has("NCCL_COMM_ID") ? chooser.by_subnet(comm_id) : choice.sockets;
  if (!first.empty()) choice.bootstrap = first.front();
  return choice;
}

std::string nccl_ifname_value(const Host& host, const std::vector<NetDevice>& devices) {
  Strings names;
  for (const auto& device : devices) names.push_back(device.interface);
  const auto value = join(names, ",");
  const NcclNameList prefixes(value, most_interfaces);
  const bool is_ambiguous = std::ranges::any_of(host.interfaces, [&](const Interface& interface) {
    return prefixes.admits(interface.name) && !contains(names, interface.name);
  });
  return is_ambiguous || value.size() < 2 ? "=" + value : value;
}

}  // namespace ddpdoctor
