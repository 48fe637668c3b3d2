#pragma once

#include <list>

#include "system/acceptor.h"

namespace ddpdoctor {

// The far end of path probes: greets, checks the payload and sends it back.
class PathListener {
 public:
  PathListener(EventLoop& loop, Fd listener, std::string own_id, std::string token, Duration timeout);
  ~PathListener();

  Port port() const { return acceptor_.port(); }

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
  Acceptor acceptor_;
};

}  // namespace ddpdoctor
