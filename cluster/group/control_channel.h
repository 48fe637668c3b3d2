#pragma once

#include "cluster/group/messages.h"
#include "probes/network/greeting.h"
#include "system/network/channel.h"
#include "system/network/socket.h"

namespace ddpdoctor {

// The largest frame that is read at each stage of trust.
namespace frame_limits {
constexpr std::size_t stranger = 4 << 10;
constexpr std::size_t introduction = 256 << 10;
constexpr std::size_t from_member = 4 << 20;
constexpr std::size_t from_coordinator = 64 << 20;
}  // namespace frame_limits

// A control connection to one other doctor. Either handler may destroy the link or replace the handlers.
class ControlChannel {
 public:
  struct Handlers {
    std::function<void(Message)> on_message;
    std::function<void(Leaving)> on_lost;
  };

  ControlChannel(EventLoop& loop, std::unique_ptr<Stream> stream, Handlers handlers);

  static Channel::Frame frame(const Message& message);
  void send(const Message& message) { send(frame(message)); }
  void send(Channel::Frame frame) { channel_.send(std::move(frame)); }

  void set_handlers(Handlers handlers) { handlers_ = std::move(handlers); }
  void set_limit(std::size_t limit) { channel_.set_limit(limit); }
  // Sends heartbeats, and gives the peer up as frozen after `silence` without a byte from it.
  void keep_alive(Duration silence);

  Endpoint near_end() const { return local_endpoint(channel_.fd()); }
  Endpoint far_end() const { return peer_endpoint(channel_.fd()); }

 private:
  void on_frame(const std::string& body);
  void lose(Leaving how);

  Handlers handlers_;
  Channel channel_;
  Timer beat_;
  std::uint64_t bytes_heard_ = 0;
  Duration silent_for_{};
};

}  // namespace ddpdoctor
