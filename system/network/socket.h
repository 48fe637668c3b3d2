// Non-blocking TCP sockets.
#pragma once

#include <optional>

#include "system/fd.h"
#include "system/network/address.h"
#include "system/units.h"

namespace ddpdoctor {

struct Socket {
  Fd fd;
  int error = 0;  // an errno value where `fd` is empty
};

// The most payload that one TCP segment may carry; 0 leaves it to the kernel.
struct SegmentLimit {
  int bytes = 0;
};

// With no address, listens on every IPv6 and IPv4 address. Port 0 takes an ephemeral one.
Socket listen_tcp(const std::optional<IpAddress>& address, Port port, SegmentLimit limit = {});
Socket accept_tcp(int listener);
// The connection is under way: wait until the socket is writable, then ask pending_error().
Socket start_connect(const Endpoint& to, SegmentLimit limit = {});
int pending_error(int socket);
// A lost packet is sent again at a steady pace, rather than after ever longer pauses. For small, urgent messages.
void retransmit_promptly(int socket);
// With no rate, it lifts the limit.
void limit_pace(int socket, std::optional<Rate> rate);

Endpoint local_endpoint(int socket);
Endpoint peer_endpoint(int socket);
int unacknowledged_bytes(int socket);
int path_mtu(int socket);
bool can_bind(const IpAddress& address);
// Why nothing could listen on the port, as an errno value, or 0. It never listens, so it is in no other server's way.
int bind_error(Port port);

// Held until closed, by one process in this network namespace, and leaves nothing behind. Empty if it is taken.
Fd try_host_lock(std::string_view name);

// Lifts the soft limit on open files to the hard one.
void allow_many_sockets();

}  // namespace ddpdoctor
