#include "probes/network/pacer.h"

#include "system/network/socket.h"

namespace ddpdoctor {

Pacer::Pacer(EventLoop& loop, const Stream& stream)
    : stream_(stream), progress_at_start_(stream.progress()), timer_(loop) {
  timer_.start(1s, [this] { pace(); });
}

Pacer::~Pacer() { limit_pace(stream_.fd(), std::nullopt); }

void Pacer::pace() {
  if (unacknowledged_bytes(stream_.fd()) == 0) return limit_pace(stream_.fd(), std::nullopt);  // all is sent
  constexpr Duration period = 1500ms;
  constexpr Duration pause = 500ms;
  constexpr Rate least{4000};
  const auto phase = std::chrono::floor<Duration>(Clock::now().time_since_epoch()) % period;
  const auto moved = static_cast<Bytes>(std::max<std::int64_t>(stream_.progress() - progress_at_start_, 0));
  const auto slow = std::max(Rate::of(moved, Clock::now() - start_) * 0.25, least);
  limit_pace(stream_.fd(), phase < pause ? std::optional(slow) : std::nullopt);
  timer_.start((phase < pause ? pause : period) - phase, [this] { pace(); });
}

}  // namespace ddpdoctor
