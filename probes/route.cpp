#include "probes/route.h"

#include <linux/rtnetlink.h>
#include <net/if.h>

#include <cstring>
#include <functional>
#include <map>

#include "system/fd.h"

namespace ddpdoctor {
namespace {

using Attributes = std::map<int, std::string_view>;

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T read_as(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string_view after(std::string_view bytes, std::size_t length) {
  return bytes.substr(std::min<std::size_t>(bytes.size(), NLMSG_ALIGN(length)));
}

std::string attribute(std::uint16_t type, const std::string& value) {
  return bytes_of(rtattr{static_cast<std::uint16_t>(sizeof(rtattr) + value.size()), type}) + value;
}

Attributes attributes_in(std::string_view bytes) {
  Attributes found;
  for (auto header = read_as<rtattr>(bytes); header.rta_len >= sizeof header && header.rta_len <= bytes.size();
       header = read_as<rtattr>(bytes)) {
    found[header.rta_type] = bytes.substr(sizeof header, header.rta_len - sizeof header);
    bytes = after(bytes, header.rta_len);
  }
  return found;
}

// The kernel queues its answer while it takes the request, so reading never has to wait.
void ask_kernel(std::uint16_t type, int flags, const std::string& body,
                const std::function<void(std::string_view)>& on_answer) {
  const Fd socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
  const auto request = bytes_of(nlmsghdr{.nlmsg_len = static_cast<std::uint32_t>(sizeof(nlmsghdr) + body.size()),
                                         .nlmsg_type = type,
                                         .nlmsg_flags = static_cast<std::uint16_t>(NLM_F_REQUEST | flags)}) +
                       body;
  if (::send(socket.get(), request.data(), request.size(), 0) < 0) return;
  std::string buffer(1 << 15, '\0');
  for (ssize_t got = 0; (got = ::recv(socket.get(), buffer.data(), buffer.size(), 0)) > 0;) {
    std::string_view rest(buffer.data(), static_cast<std::size_t>(got));
    while (!rest.empty()) {
      const auto header = read_as<nlmsghdr>(rest);
      if (header.nlmsg_type < NLMSG_MIN_TYPE || header.nlmsg_len < sizeof header) return;
      on_answer(rest.substr(sizeof header, header.nlmsg_len - sizeof header));
      rest = after(rest, header.nlmsg_len);
    }
  }
}

std::uint8_t family_of(const IpAddress& address) { return address.ipv6 ? AF_INET6 : AF_INET; }
std::string raw_bytes(const IpAddress& address) { return bytes_of(address.bytes).substr(0, address.ipv6 ? 16 : 4); }

std::optional<IpAddress> address_in(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  return IpAddress{.ipv6 = bytes.size() > 4, .bytes = read_as<decltype(IpAddress::bytes)>(bytes)};
}

}  // namespace

Route route_to(const IpAddress& destination) {
  const auto raw = raw_bytes(destination);
  auto body =
      bytes_of(rtmsg{.rtm_family = family_of(destination), .rtm_dst_len = static_cast<std::uint8_t>(raw.size() * 8)}) +
      attribute(RTA_DST, raw);
  if (destination.scope != 0) body += attribute(RTA_OIF, bytes_of(destination.scope));
  Route route;
  ask_kernel(RTM_GETROUTE, 0, body, [&](std::string_view answer) {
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
  ask_kernel(RTM_GETNEIGH, NLM_F_DUMP, bytes_of(ndmsg{.ndm_family = family_of(neighbour)}),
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
