#include "predict/nccl_rails.h"

#include "facts/limits.h"
#include "predict/nccl_interfaces.h"

namespace ddpdoctor {
namespace {

std::optional<InterfaceAddress> address_range(const NcclSettings& settings, bool ipv6) {
  const auto parts = split(settings.text("NCCL_IB_ADDR_RANGE"), '/');
  if (parts.size() < 2) return std::nullopt;
  const auto address = IpAddress::parse(parts[0]);
  const auto length = parse_integer(trim(parts[1])).value_or(0);
  if (!address || address->ipv6 != ipv6 || length < 0 || length > (ipv6 ? 128 : 32)) return std::nullopt;
  return InterfaceAddress{*address, static_cast<int>(length)};
}

int gid_index(const RdmaPort& port, const NcclSettings& settings, NcclVersion version) {
  if (port.link == LinkLayer::infiniband) {
    const Gid* second = port.gid_at(1);
    return version.is_at_least(22) && second != nullptr && routable_lid(*second) != 0 ? 1 : 0;
  }
  const bool can_choose = version.is_at_least(21);
  const auto index = static_cast<int>(settings.number("NCCL_IB_GID_INDEX", can_choose ? -1 : 0));
  return index < 0 && can_choose ? automatic_gid_index(port, settings) : index;
}

}  // namespace

bool is_rdma_switched_off(const NcclSettings& settings) {
  const auto network = lower_case(settings.text("NCCL_NET"));
  return settings.number("NCCL_IB_DISABLE") != 0 || !(network.empty() || network.starts_with("ib"));
}

bool is_admitted(const RdmaPort& port, const NcclSettings& settings) {
  return port.link != LinkLayer::other &&
         NcclNameList(settings.text("NCCL_IB_HCA"), limits::rdma_ports).admits(port.device, port.number);
}

int automatic_gid_index(const RdmaPort& port, const NcclSettings& settings) {
  const bool ipv6 = settings.text("NCCL_IB_ADDR_FAMILY") == "AF_INET6";
  const auto range = address_range(settings, ipv6);
  const auto wanted_version = settings.number("NCCL_IB_ROCE_VERSION_NUM", 2);
  Gid best = port.gid_at(0) != nullptr ? *port.gid_at(0) : Gid{.address = {.ipv6 = true}};
  for (const auto& next : port.gids) {
    if (next.index == 0 || next.address.ipv6 != ipv6 || (range && !range->covers(next.address))) continue;
    const auto is_valid = [](const Gid& gid) { return !gid.address.is_link_local() && !gid.address.is_unspecified(); };
    const bool is_better = is_valid(next) && next.roce_version == wanted_version &&
                           (best.roce_version != wanted_version || !is_valid(best));
    if (best.address.ipv6 != ipv6 || is_better) best = next;
  }
  return best.index;
}

std::vector<Rail> choose_rails(const RdmaView& rdma, const NcclSettings& settings, NcclVersion version) {
  std::vector<Rail> rails;
  for (std::size_t i = 0; i < rdma.ports.size() && !is_rdma_switched_off(settings); ++i) {
    const auto& port = rdma.ports[i];
    if (port.is_active() && is_admitted(port, settings)) rails.push_back({i, gid_index(port, settings, version)});
  }
  return rails;
}

int routable_lid(const Gid& gid) { return (gid.address.bytes[4] * 256) + gid.address.bytes[5]; }

}  // namespace ddpdoctor
