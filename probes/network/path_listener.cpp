#include "probes/network/path_listener.h"

#include <algorithm>

#include "facts/limits.h"
#include "probes/network/greeting.h"
#include "probes/network/pacer.h"
#include "probes/network/payload.h"
#include "system/network/frame.h"

namespace ddpdoctor {

std::vector<Socket> listen_across_range(const IpAddress& address) {
  constexpr int offers = 48;
  std::vector<Socket> sockets;
  sockets.push_back(listen_tcp(address, 0));
  for (int i = 1; i < offers && sockets.front().fd; ++i) {
    if (auto next = listen_tcp(address, 0); next.fd) sockets.push_back(std::move(next));
  }
  if (sockets.size() <= ports_across_range) return sockets;
  std::ranges::sort(sockets, {}, [](const Socket& socket) { return local_endpoint(socket.fd.get()).port; });
  sockets[1] = std::move(sockets[sockets.size() / 2]);
  sockets[2] = std::move(sockets.back());
  sockets.resize(ports_across_range);
  return sockets;
}

struct PathListener::Session {
  Session(EventLoop& loop, std::unique_ptr<Stream> connection) : stream(std::move(connection)), deadline(loop) {}

  std::unique_ptr<Stream> stream;
  std::optional<Pacer> pacer;
  Timer deadline;
  std::string nonce;
  std::string buffer;
  std::optional<std::uint32_t> first_bad_byte;
  bool signed_in = false;
};

PathListener::PathListener(EventLoop& loop, std::vector<Socket> listeners, std::string own_id, std::string token,
                           Duration timeout)
    : loop_(loop), own_id_(std::move(own_id)), token_(std::move(token)), timeout_(timeout) {
  for (auto& listener : listeners) {
    acceptors_.emplace_back(loop, std::move(listener.fd),
                            [this](std::unique_ptr<Stream> stream) { welcome(std::move(stream)); });
  }
}

std::vector<Port> PathListener::ports() const {
  std::vector<Port> ports;
  for (const auto& acceptor : acceptors_) ports.push_back(acceptor.port());
  return ports;
}

PathListener::~PathListener() = default;

void PathListener::welcome(std::unique_ptr<Stream> stream) {
  constexpr std::ptrdiff_t most_strangers = 512;
  if (std::ranges::count(sessions_, false, &Session::signed_in) >= most_strangers) {
    sessions_.erase(std::ranges::find(sessions_, false, &Session::signed_in));
  }
  auto& session = sessions_.emplace_back(loop_, std::move(stream));
  const auto greeting = Greeting::fresh("path", own_id_);
  session.nonce = greeting.nonce;
  session.buffer = greeting.bytes();
  session.stream->write(session.buffer, then(session, [this, &session] { await_round(session, 0s); }));
}

void PathListener::await_round(Session& session, Duration pause) {
  // Longer than any dialler waits, so that a stall is never reported as a reset.
  session.deadline.start(pause + (3 * timeout_) + 5s, [this, &session] { end(session); });
  session.stream->read_into(session.buffer, round_header_size,
                            then(session, [this, &session] { serve_round(session); }));
}

void PathListener::serve_round(Session& session) {
  const std::string_view header = session.buffer;
  const auto size = from_big_endian(header.substr(signature_length));
  const std::chrono::seconds pause(from_big_endian(header.substr(signature_length + 4)));
  session.signed_in = signature_matches(header.substr(0, signature_length), token_, payload_challenge(session.nonce));
  if (!session.signed_in || size > payload_size || pause > limits::longest_wait) return end(session);

  const auto send_payload = [=, this, &session] {
    session.pacer.emplace(loop_, *session.stream);
    session.stream->write(payload(size), then(session, [=, this, &session] { await_round(session, pause); }));
  };
  const auto send_verdict = [=, this, &session] {
    session.buffer = big_endian(session.first_bad_byte ? *session.first_bad_byte + 1 : 0);
    session.stream->write(session.buffer, then(session, send_payload));
  };
  read_payload(*session.stream, size, session.first_bad_byte, then(session, send_verdict));
}

Stream::Done PathListener::then(Session& session, Callback next) {
  return [this, &session, next = std::move(next)](bool complete) { complete ? next() : end(session); };
}

void PathListener::end(const Session& session) {
  sessions_.remove_if([&](const Session& each) { return &each == &session; });
}

}  // namespace ddpdoctor
