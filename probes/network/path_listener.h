#pragma once

#include <list>

#include "system/network/acceptor.h"
#include "system/network/socket.h"

namespace ddpdoctor {

constexpr std::size_t ports_across_range = 3;

// Gloo takes whichever port the kernel offers, and a firewall may allow only some. Of many such offers, this keeps the
// lowest, the middle and the highest. Where there is none, the one socket holds the error.
std::vector<Socket> listen_across_range(const IpAddress& address);

// The far end of path probes: greets, checks the payload and sends it back.
class PathListener {
 public:
  PathListener(EventLoop& loop, std::vector<Socket> listeners, std::string own_id, std::string token, Duration timeout);
  ~PathListener();

  std::vector<Port> ports() const;

 private:
  struct Session;
  void welcome(std::unique_ptr<Stream> stream);
  void await_round(Session& session, Duration pause);
  void serve_round(Session& session);
  Stream::Done then(Session& session, Callback next);
  void end(const Session& session);

  EventLoop& loop_;
  std::string own_id_;
  std::string token_;
  Duration timeout_;
  std::list<Session> sessions_;
  std::list<Acceptor> acceptors_;
};

}  // namespace ddpdoctor
