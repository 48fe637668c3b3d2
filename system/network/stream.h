#pragma once

#include <string>

#include "system/event_loop.h"

namespace ddpdoctor {

// A connected socket with at most one read and one write under way. It has no deadline: its owner keeps one.
class Stream {
 public:
  // Called with false where the connection ended first. It may destroy the stream.
  using Done = std::function<void(bool complete)>;
  using Sink = std::function<void(std::string_view piece)>;

  Stream(EventLoop& loop, Fd socket) : watch_(loop, std::move(socket)) {}

  int fd() const { return watch_.fd(); }
  void when_connected(Callback callback) { watch_.when_writable(std::move(callback)); }

  // Hands exactly `count` bytes to `sink`, in pieces.
  void read(std::size_t count, Sink sink, Done done);
  void read_into(std::string& buffer, std::size_t count, Done done);
  // `bytes` must live until `done`.
  void write(std::string_view bytes, Done done);
  // Keeps the kernel from sending more than `bytes` in a packet, even through segmentation offload.
  void limit_packets(std::size_t bytes) { packet_limit_ = bytes; }

  // Grows whenever bytes arrive or the peer acknowledges some.
  std::int64_t progress() const;

 private:
  void finish(Done done, bool complete);

  Watch watch_;
  std::size_t packet_limit_ = 0;
  std::int64_t bytes_moved_ = 0;
};

}  // namespace ddpdoctor
