#pragma once

#include "system/network/stream.h"

namespace ddpdoctor {

// Slows a long transfer down for a moment in each second and a half. On a slow link, transfers refill the host's own
// queue the instant that it has room, and the control channel would never get a packet in. All of a host's transfers
// go by one clock, so they slow down together. The stream must outlive it.
class Breather {
 public:
  Breather(EventLoop& loop, const Stream& stream);
  Breather(const Breather&) = delete;
  Breather& operator=(const Breather&) = delete;
  ~Breather();

 private:
  void breathe();

  const Stream& stream_;
  Instant start_ = Clock::now();
  std::int64_t progress_at_start_;
  Timer timer_;
};

}  // namespace ddpdoctor
