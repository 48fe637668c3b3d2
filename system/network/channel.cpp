#include "system/network/channel.h"

#include <utility>

#include "system/network/frame.h"

namespace ddpdoctor {

Channel::Channel(std::unique_ptr<Stream> stream, std::size_t limit, Handlers handlers, const std::string& opening)
    : stream_(std::move(stream)), limit_(limit), handlers_(std::move(handlers)) {
  skip_past(opening, "");
}

void Channel::skip_past(const std::string& opening, std::string latest) {
  if (latest == opening) return read_frame();
  if (latest.size() == opening.size()) latest.erase(0, 1);
  read(1, [this, opening, latest = std::move(latest)] {
    bytes_received_ > 64 << 10 ? close(true) : skip_past(opening, latest + incoming_);
  });
}

Channel::Frame Channel::frame(std::string_view body) { return std::make_shared<const std::string>(framed(body)); }

void Channel::send(Frame frame) {
  outgoing_.push_back(std::move(frame));
  if (outgoing_.size() == 1) write_next();
}

void Channel::write_next() {
  // A failed write is left for the reader to report, after it has delivered what the peer sent last.
  stream_->write(*outgoing_.front(), [this](bool /*complete*/) {
    outgoing_.pop_front();
    if (!outgoing_.empty()) write_next();
  });
}

void Channel::read(std::size_t count, Callback then) {
  incoming_.clear();
  const auto keep = [this](std::string_view piece) {
    incoming_ += piece;
    bytes_received_ += piece.size();
  };
  stream_->read(count, keep, [this, then = std::move(then)](bool complete) { complete ? then() : close(false); });
}

void Channel::read_frame() {
  read(FrameHeader::size, [this] {
    const auto header = FrameHeader::parse(incoming_, limit_);
    if (!header) return close(true);
    read(header->length, [this, header = *header] {
      if (!header.matches(incoming_)) return close(true);
      const std::weak_ptr alive = alive_;
      const auto on_frame = handlers_.on_frame;
      on_frame(std::exchange(incoming_, {}));
      if (!alive.expired()) read_frame();
    });
  });
}

void Channel::close(bool garbled) const {
  const auto on_close = handlers_.on_close;
  on_close(garbled);
}

}  // namespace ddpdoctor
