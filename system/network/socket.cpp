#include "system/network/socket.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/un.h>

#include <cerrno>

#include "system/process/shortage.h"

namespace ddpdoctor {
namespace {

void set_option(const Fd& socket, int level, int name, int value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

int get_option(int socket, int level, int name) {
  int value = 0;
  socklen_t length = sizeof value;
  ::getsockopt(socket, level, name, &value, &length);
  return value;
}

Socket open_tcp(const IpAddress& address, SegmentLimit limit) {
  Fd fd(::socket(address.ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return {.error = noted(errno)};
  // Without this on both ends, our sockets in TIME_WAIT would keep the next program off their ports.
  set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  if (address.ipv6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (limit.bytes > 0) set_option(fd, IPPROTO_TCP, TCP_MAXSEG, limit.bytes);
  return {.fd = std::move(fd)};
}

Socket bind_tcp(const Endpoint& at, SegmentLimit limit) {
  auto socket = open_tcp(at.address, limit);
  auto raw = at.raw();
  if (socket.fd && ::bind(socket.fd.get(), raw.get(), raw.length) != 0) return {.error = errno};
  return socket;
}

Endpoint endpoint_from(int (*query)(int, sockaddr*, socklen_t*), int socket) {
  SocketAddress raw;
  query(socket, raw.get(), &raw.length);
  return Endpoint::from(raw.get()).value_or(Endpoint{});
}

}  // namespace

Socket listen_tcp(const std::optional<IpAddress>& address, Port port, SegmentLimit limit) {
  auto socket = bind_tcp({address.value_or(IpAddress{.ipv6 = true}), port}, limit);
  if (!address && !socket.fd && socket.error != EADDRINUSE) socket = bind_tcp({IpAddress{}, port}, limit);
  if (socket.fd && ::listen(socket.fd.get(), SOMAXCONN) != 0) return {.error = errno};
  return socket;
}

Socket accept_tcp(int listener) {
  Fd fd(::accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!fd) return {.error = noted(errno)};
  return {.fd = std::move(fd)};
}

Socket start_connect(const Endpoint& to, SegmentLimit limit) {
  auto socket = open_tcp(to.address, limit);
  auto raw = to.raw();
  if (socket.fd && ::connect(socket.fd.get(), raw.get(), raw.length) != 0 && errno != EINPROGRESS) {
    return {.error = errno};
  }
  return socket;
}

int pending_error(int socket) {
  if (const int error = get_option(socket, SOL_SOCKET, SO_ERROR); error != 0) return error;
  // Dialling a closed local port in the ephemeral range can connect a socket to itself.
  return local_endpoint(socket) == peer_endpoint(socket) ? ECONNREFUSED : 0;
}

void retransmit_promptly(int socket) {
  constexpr int longest_pause_option = 44;  // TCP_RTO_MAX_MS, which kernels before 6.15 refuse
  for (const auto& [name, value] : {std::pair{TCP_THIN_LINEAR_TIMEOUTS, 1}, {longest_pause_option, 1000}})
    ::setsockopt(socket, IPPROTO_TCP, name, &value, sizeof value);
}

void limit_pace(int socket, std::optional<Rate> rate) {
  const auto bytes = rate ? static_cast<std::uint32_t>(std::min(rate->bytes_per_second, 4e9)) : UINT32_MAX;
  ::setsockopt(socket, SOL_SOCKET, SO_MAX_PACING_RATE, &bytes, sizeof bytes);
}

Endpoint local_endpoint(int socket) { return endpoint_from(::getsockname, socket); }
Endpoint peer_endpoint(int socket) { return endpoint_from(::getpeername, socket); }

int unacknowledged_bytes(int socket) {
  int bytes = 0;
  ::ioctl(socket, SIOCOUTQ, &bytes);
  return bytes;
}

int path_mtu(int socket) {
  return peer_endpoint(socket).address.ipv6 ? get_option(socket, IPPROTO_IPV6, IPV6_MTU)
                                            : get_option(socket, IPPROTO_IP, IP_MTU);
}

bool can_bind(const IpAddress& address) { return static_cast<bool>(bind_tcp({address, 0}, {}).fd); }

int bind_error(Port port) {
  const int error = bind_tcp({IpAddress{.ipv6 = true}, port}, {}).error;
  return error == 0 || error == EADDRINUSE ? error : bind_tcp({IpAddress{}, port}, {}).error;
}

Fd try_host_lock(std::string_view name) {
  Fd fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd) noted(errno);
  sockaddr_un abstract{.sun_family = AF_UNIX};
  name.copy(&abstract.sun_path[1], sizeof abstract.sun_path - 1);
  if (::bind(fd.get(), reinterpret_cast<sockaddr*>(&abstract), sizeof abstract) != 0 && errno == EADDRINUSE) return {};
  return fd;
}

void allow_many_sockets() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace ddpdoctor
