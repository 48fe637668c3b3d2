#include "probes/network/lookup.h"

#include <arpa/inet.h>
#include <netdb.h>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {

Lookup resolve(const std::string& name) {
  const auto start = Clock::now();
  const addrinfo hints{.ai_flags = AI_CANONNAME, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int status = ::getaddrinfo(name.c_str(), nullptr, &hints, &first);
  Lookup lookup{.name = name, .took = since(start)};
  if (status != 0) {
    lookup.error = ::gai_strerror(status);
    return lookup;
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  if (first->ai_canonname != nullptr) lookup.canonical_name = first->ai_canonname;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const auto endpoint = Endpoint::from(entry->ai_addr);
    if (endpoint && lookup.addresses.size() < limits::addresses) add_unique(lookup.addresses, endpoint->address);
  }
  return lookup;
}

Lookup look_up_name(const IpAddress& address) {
  const auto start = Clock::now();
  // Its sockets are IPv6 ones, so an IPv4 line of /etc/hosts doesn't spare it DNS.
  sockaddr_in6 mapped{.sin6_family = AF_INET6};
  ::inet_pton(AF_INET6, ((address.ipv6 ? "" : "::ffff:") + address.text()).c_str(), &mapped.sin6_addr);
  std::array<char, NI_MAXHOST> name{};
  ::getnameinfo(reinterpret_cast<const sockaddr*>(&mapped), sizeof mapped, name.data(), name.size(), nullptr, 0, 0);
  return {.addresses = {address}, .took = since(start)};
}

std::string fully_qualified_name(const Lookup& own_name) {
  if (own_name.addresses.empty()) return own_name.name;
  const auto& address = own_name.addresses.front();
  // getnameinfo would not give the aliases, of which Python takes the first with a dot.
  const hostent* entry =
      ::gethostbyaddr(address.bytes.data(), address.ipv6 ? 16 : 4, address.ipv6 ? AF_INET6 : AF_INET);
  if (entry == nullptr) return own_name.name;
  Strings names{entry->h_name};
  for (char* const* alias = entry->h_aliases; *alias != nullptr; ++alias) names.emplace_back(*alias);
  const auto* dotted = first_where(names, [](const std::string& name) { return contains(name, '.'); });
  return dotted != nullptr ? *dotted : names.front();
}

Lookup timed_out_lookup(const std::string& name, Duration limit) {
  return {.name = name, .error = "the resolver did not answer", .timed_out = true, .took = limit};
}

NameLookup::NameLookup(EventLoop& loop, const std::string& name, Duration limit, std::function<void(Lookup)> done)
    : literal_(loop) {
  if (const auto address = IpAddress::parse(name)) {
    literal_.start(0ms, [=, done = std::move(done)] { done({.name = name, .addresses = {*address}}); });
    return;
  }
  task_.emplace(loop, limit, [&] { return resolve(name); }, timed_out_lookup(name, limit), std::move(done));
}

}  // namespace ddpdoctor
