#include "system/network/acceptor.h"

#include <cerrno>

#include "system/network/socket.h"

namespace ddpdoctor {

Acceptor::Acceptor(EventLoop& loop, Fd listener, Handler handler)
    : loop_(loop), watch_(loop, std::move(listener)), pause_(loop), handler_(std::move(handler)) {
  watch_.when_readable([this] { accept_some(); });
}

Port Acceptor::port() const { return local_endpoint(watch_.fd()).port; }

void Acceptor::accept_some() {
  constexpr int most_in_a_turn = 16;  // a flood must not starve the rest of the loop
  for (int i = 0; i < most_in_a_turn; ++i) {
    auto socket = accept_tcp(watch_.fd());
    if (socket.error == EAGAIN) break;
    if (!socket.fd) {
      pause_.start(20ms, [this] { accept_some(); });  // out of descriptors, most likely
      return;
    }
    handler_(std::make_unique<Stream>(loop_, std::move(socket.fd)));
  }
  watch_.when_readable([this] { accept_some(); });
}

}  // namespace ddpdoctor
