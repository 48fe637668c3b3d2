#include "system/network/stream.h"

#include <array>
#include <cerrno>

#include "system/network/socket.h"

namespace ddpdoctor {

void Stream::read(std::size_t count, Sink sink, Done done) {
  static std::array<char, 1 << 16> buffer;  // shared, since sinks don't keep their piece
  while (count > 0) {
    const auto got = ::recv(fd(), buffer.data(), std::min(count, buffer.size()), MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) {
      watch_.when_readable([this, count, sink = std::move(sink), done = std::move(done)] { read(count, sink, done); });
      return;
    }
    if (got <= 0) break;
    bytes_moved_ += got;
    count -= static_cast<std::size_t>(got);
    sink({buffer.data(), static_cast<std::size_t>(got)});
  }
  finish(std::move(done), count == 0);
}

void Stream::read_into(std::string& buffer, std::size_t count, Done done) {
  buffer.clear();
  read(count, [&buffer](std::string_view piece) { buffer += piece; }, std::move(done));
}

void Stream::write(std::string_view bytes, Done done) {
  const int flags = MSG_DONTWAIT | MSG_NOSIGNAL | (packet_limit_ > 0 ? MSG_EOR : 0);
  while (!bytes.empty()) {
    const auto piece = packet_limit_ > 0 ? bytes.substr(0, packet_limit_) : bytes;
    const auto sent = ::send(fd(), piece.data(), piece.size(), flags);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR)) {
      watch_.when_writable([this, bytes, done = std::move(done)] { write(bytes, done); });
      return;
    }
    if (sent < 0) break;
    bytes_moved_ += sent;
    bytes.remove_prefix(static_cast<std::size_t>(sent));
  }
  finish(std::move(done), bytes.empty());
}

std::int64_t Stream::progress() const { return bytes_moved_ - unacknowledged_bytes(fd()); }

void Stream::finish(Done done, bool complete) {
  watch_.soon([done = std::move(done), complete] { done(complete); });
}

}  // namespace ddpdoctor
