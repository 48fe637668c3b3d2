// Which process has which TCP socket, from /proc and without touching any of them.
#pragma once

#include "system/network/address.h"
#include "system/text/text.h"

namespace ddpdoctor {

struct TcpSocket {
  Port port = 0;
  Port peer_port = 0;
  bool listening = false;
  bool established = false;
  std::string uid;
  std::string link;  // as open_files() shows it
};

// All in the network namespace of a process that some process has open.
std::vector<TcpSocket> tcp_sockets(std::string_view pid);

Strings open_files(std::string_view pid);

}  // namespace ddpdoctor
