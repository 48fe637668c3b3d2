#include "system/network/address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include <fmt/format.h>

#include "system/text/text.h"

namespace ddpdoctor {
namespace {

IpAddress unmapped(const IpAddress& address) {
  constexpr std::array<std::uint8_t, 12> mapped_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  const auto& bytes = address.bytes;
  if (!address.ipv6 || !std::equal(mapped_prefix.begin(), mapped_prefix.end(), bytes.begin())) return address;
  return {.bytes = {bytes[12], bytes[13], bytes[14], bytes[15]}};
}

}  // namespace

IpAddress IpAddress::from_ipv6_bytes(const void* bytes) {
  IpAddress address{.ipv6 = true};
  std::memcpy(address.bytes.data(), bytes, address.bytes.size());
  return unmapped(address);
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  IpAddress address{.ipv6 = text.find(':') != std::string_view::npos};
  if (const auto percent = text.find('%'); percent != std::string_view::npos) {
    const auto scope = parse_integer(text.substr(percent + 1));
    if (!address.ipv6 || !scope || !std::in_range<std::uint32_t>(*scope)) return std::nullopt;
    address.scope = static_cast<std::uint32_t>(*scope);
    text = text.substr(0, percent);
  }
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  if (inet_pton(address.ipv6 ? AF_INET6 : AF_INET, std::string(text).c_str(), address.bytes.data()) != 1) {
    return std::nullopt;
  }
  return unmapped(address);
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  inet_ntop(ipv6 ? AF_INET6 : AF_INET, bytes.data(), buffer.data(), buffer.size());
  return buffer.data();
}

std::string IpAddress::scoped_text() const { return scope == 0 ? text() : fmt::format("{}%{}", text(), scope); }

bool IpAddress::is_loopback() const {
  constexpr decltype(bytes) ipv6_loopback{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  return ipv6 ? bytes == ipv6_loopback : bytes[0] == 127;
}

IpAddress IpAddress::network(int prefix_length) const {
  IpAddress masked{.ipv6 = ipv6, .bytes = bytes};
  int remaining = std::clamp(prefix_length, 0, 128);
  for (auto& byte : masked.bytes) {
    byte &= static_cast<std::uint8_t>(0xff00 >> std::clamp(remaining, 0, 8));
    remaining -= 8;
  }
  return masked;
}

std::optional<Endpoint> Endpoint::from(const sockaddr* raw) {
  if (raw == nullptr) return std::nullopt;
  Endpoint endpoint;
  if (raw->sa_family == AF_INET) {
    sockaddr_in in{};
    std::memcpy(&in, raw, sizeof in);
    std::memcpy(endpoint.address.bytes.data(), &in.sin_addr, sizeof in.sin_addr);
    endpoint.port = ntohs(in.sin_port);
    return endpoint;
  }
  if (raw->sa_family != AF_INET6) return std::nullopt;
  sockaddr_in6 in{};
  std::memcpy(&in, raw, sizeof in);
  endpoint.address = {.ipv6 = true, .scope = in.sin6_scope_id};
  std::memcpy(endpoint.address.bytes.data(), &in.sin6_addr, sizeof in.sin6_addr);
  return Endpoint{unmapped(endpoint.address), ntohs(in.sin6_port)};
}

SocketAddress Endpoint::raw() const {
  SocketAddress result;
  const auto store = [&](const auto& in) {
    std::memcpy(&result.storage, &in, sizeof in);
    result.length = sizeof in;
  };
  if (address.ipv6) {
    sockaddr_in6 in{.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = address.scope};
    std::memcpy(&in.sin6_addr, address.bytes.data(), sizeof in.sin6_addr);
    store(in);
  } else {
    sockaddr_in in{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&in.sin_addr, address.bytes.data(), sizeof in.sin_addr);
    store(in);
  }
  return result;
}

std::string Endpoint::text() const { return host_and_port(address.text(), port); }

bool names_loopback(std::string_view host) {
  const auto literal = IpAddress::parse(host);
  return literal ? literal->is_loopback() : host == "localhost";
}

std::string host_and_port(std::string_view host, Port port) {
  return host.find(':') == std::string_view::npos ? fmt::format("{}:{}", host, port)
                                                  : fmt::format("[{}]:{}", host, port);
}

}  // namespace ddpdoctor
