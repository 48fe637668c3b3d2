#pragma once

#include "system/network/address.h"
#include "system/network/stream.h"

namespace ddpdoctor {

// Hands over each connection to a listening socket. The handler must not destroy the acceptor.
class Acceptor {
 public:
  using Handler = std::function<void(std::unique_ptr<Stream>)>;

  Acceptor(EventLoop& loop, Fd listener, Handler handler);
  Port port() const;

 private:
  void accept_some();

  EventLoop& loop_;
  Watch watch_;
  Timer pause_;
  Handler handler_;
};

}  // namespace ddpdoctor
