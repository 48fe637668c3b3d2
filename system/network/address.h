#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "system/fields.h"

namespace ddpdoctor {

using Port = std::uint16_t;

// Ordered by family, then by bytes in network order. IPv4-mapped IPv6 addresses are held as IPv4.
struct IpAddress {
  bool ipv6 = false;
  std::array<std::uint8_t, 16> bytes{};
  std::uint32_t scope = 0;  // the interface index of a link-local address

  // Strict literals only, with an optional numeric "%scope".
  static std::optional<IpAddress> parse(std::string_view text);
  // From the 16 bytes of an IPv6 address, as a GID holds one.
  static IpAddress from_ipv6_bytes(const void* bytes);
  static IpAddress loopback() { return {.bytes = {127, 0, 0, 1}}; }

  std::string text() const;
  std::string scoped_text() const;
  std::string_view family_name() const { return ipv6 ? "IPv6" : "IPv4"; }
  bool is_loopback() const;
  bool is_unspecified() const { return bytes == decltype(bytes){}; }
  bool is_link_local() const { return ipv6 && bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
  // Whether it can mean the same host to other hosts.
  bool is_routable() const { return !is_loopback() && !is_link_local() && !is_unspecified(); }
  IpAddress network(int prefix_length) const;

  auto operator<=>(const IpAddress&) const = default;
};

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = sizeof(sockaddr_storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

struct Endpoint {
  IpAddress address;
  Port port = 0;
  DDPDOCTOR_FIELDS(address, port)

  // Nothing for a null pointer or a family other than IPv4 and IPv6.
  static std::optional<Endpoint> from(const sockaddr* raw);
  SocketAddress raw() const;
  std::string text() const;

  auto operator<=>(const Endpoint&) const = default;
};

// "localhost", or a loopback address.
bool names_loopback(std::string_view host);

// "host:port", with brackets around an IPv6 literal.
std::string host_and_port(std::string_view host, Port port);

}  // namespace ddpdoctor
