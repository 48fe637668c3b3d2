#pragma once

#include <deque>

#include "system/network/stream.h"

namespace ddpdoctor {

// Whole, checked frames over a stream. Either handler may destroy the channel.
class Channel {
 public:
  using Frame = std::shared_ptr<const std::string>;  // shared, so that a broadcast is held once
  struct Handlers {
    std::function<void(const std::string& body)> on_frame;
    std::function<void(bool garbled)> on_close;
  };

  // With an `opening`, the frames start after it, and up to 64 KiB of other text may come first.
  Channel(std::unique_ptr<Stream> stream, std::size_t limit, Handlers handlers, const std::string& opening = "");

  static Frame frame(std::string_view body);
  void send(Frame frame);
  void set_limit(std::size_t limit) { limit_ = limit; }
  std::uint64_t bytes_received() const { return bytes_received_; }
  int fd() const { return stream_->fd(); }

 private:
  void read(std::size_t count, Callback then);
  void skip_past(const std::string& opening, std::string latest);
  void read_frame();
  void write_next();
  void close(bool garbled) const;

  std::unique_ptr<Stream> stream_;
  std::size_t limit_;
  Handlers handlers_;
  std::string incoming_;
  std::uint64_t bytes_received_ = 0;
  std::deque<Frame> outgoing_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace ddpdoctor
