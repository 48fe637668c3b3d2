#pragma once

#include "system/network/stream.h"

namespace ddpdoctor {

// Slows a long transfer down for a moment in each second and a half. On a slow link, transfers refill the host's own
// queue the instant that it has room, and the control channel would never get a packet in. All of a host's transfers
// go by one clock, so they slow down together. The stream must outlive it.
class Pacer {
 public:
  Pacer(EventLoop& loop, const Stream& stream);
  Pacer(const Pacer&) = delete;
  Pacer& operator=(const Pacer&) = delete;
  ~Pacer();

 private:
  void pace();

  const Stream& stream_;
  Instant start_ = Clock::now();
  std::int64_t progress_at_start_;
  Timer timer_;
};

}  // namespace ddpdoctor
