#include "probes/network/route.h"

#include <linux/rtnetlink.h>
#include <net/if.h>

#include "system/network/netlink.h"

namespace ddpdoctor {
namespace {

using namespace netlink;

std::uint8_t family_of(const IpAddress& address) { return address.ipv6 ? AF_INET6 : AF_INET; }
std::string raw_bytes(const IpAddress& address) { return bytes_of(address.bytes).substr(0, address.ipv6 ? 16 : 4); }

std::optional<IpAddress> address_in(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  return IpAddress{.ipv6 = bytes.size() > 4, .bytes = read_as<decltype(IpAddress::bytes)>(bytes)};
}

}  // namespace

Route route_to(const IpAddress& destination, const std::optional<IpAddress>& source) {
  const auto raw = raw_bytes(destination);
  const auto bits = static_cast<std::uint8_t>(raw.size() * 8);
  auto body =
      bytes_of(rtmsg{
          .rtm_family = family_of(destination), .rtm_dst_len = bits, .rtm_src_len = source ? bits : std::uint8_t{}}) +
      attribute(RTA_DST, raw);
  if (source) body += attribute(RTA_SRC, raw_bytes(*source));
  if (destination.scope != 0) body += attribute(RTA_OIF, bytes_of(destination.scope));
  Route route;
  ask_kernel(NETLINK_ROUTE, RTM_GETROUTE, 0, body, [&](std::string_view answer) {
    auto found = attributes_in(after(answer, sizeof(rtmsg)));
    std::array<char, IF_NAMESIZE> name{};
    ::if_indextoname(read_as<unsigned>(found[RTA_OIF]), name.data());
    route = {
        .interface = name.data(), .source = address_in(found[RTA_PREFSRC]), .gateway = address_in(found[RTA_GATEWAY])};
  });
  return route;
}

std::string neighbour_mac(const IpAddress& neighbour) {
  constexpr unsigned answered = NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PERMANENT;
  std::string mac;
  ask_kernel(NETLINK_ROUTE, RTM_GETNEIGH, NLM_F_DUMP, bytes_of(ndmsg{.ndm_family = family_of(neighbour)}),
             [&](std::string_view answer) {
               auto found = attributes_in(after(answer, sizeof(ndmsg)));
               if ((read_as<ndmsg>(answer).ndm_state & answered) != 0 && found[NDA_DST] == raw_bytes(neighbour)) {
                 mac = mac_text(found[NDA_LLADDR]);
               }
             });
  return mac;
}

std::string mac_text(std::string_view bytes) {
  Strings octets;
  for (std::size_t i = 0; i < bytes.size(); ++i) octets.push_back(to_hex(bytes.substr(i, 1)));
  return join(octets, ":");
}

}  // namespace ddpdoctor
