#include "cluster/group/control_channel.h"

#include <utility>

#include "system/codec.h"

namespace ddpdoctor {
namespace {

constexpr Duration heartbeat_interval = 250ms;

std::unique_ptr<Stream> with_small_packets(std::unique_ptr<Stream> stream) {
  constexpr std::size_t bytes = 512;  // offload faults spare packets this small
  stream->limit_packets(bytes);
  retransmit_promptly(stream->fd());  // the doctor's own tests can fill a slow link
  return stream;
}

}  // namespace

ControlChannel::ControlChannel(EventLoop& loop, std::unique_ptr<Stream> stream, Handlers handlers)
    : handlers_(std::move(handlers)),
      channel_(with_small_packets(std::move(stream)), frame_limits::stranger,
               {[this](const std::string& body) { on_frame(body); },
                [this](bool garbled) { lose(garbled ? Leaving::garbled : Leaving::vanished); }}),
      beat_(loop) {}

Channel::Frame ControlChannel::frame(const Message& message) { return Channel::frame(encode(message)); }

void ControlChannel::on_frame(const std::string& body) {
  auto message = decode<Message>(body);
  if (!message) return lose(Leaving::garbled);
  if (std::holds_alternative<Heartbeat>(*message)) return;
  const auto on_message = handlers_.on_message;
  on_message(std::move(*message));
}

// Beats are counted rather than the clock read, so that a doctor that was itself stopped doesn't blame its peer.
void ControlChannel::keep_alive(Duration silence) {
  beat_.start(heartbeat_interval, [this, silence] {
    const auto heard = channel_.bytes_received();
    silent_for_ = heard == std::exchange(bytes_heard_, heard) ? silent_for_ + heartbeat_interval : 0ms;
    if (silent_for_ >= silence) return lose(Leaving::froze);
    static const auto heartbeat = frame(Heartbeat{});
    send(heartbeat);
    keep_alive(silence);
  });
}

void ControlChannel::lose(Leaving how) {
  beat_.cancel();
  const auto on_lost = handlers_.on_lost;
  on_lost(how);
}

}  // namespace ddpdoctor
