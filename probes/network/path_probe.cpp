#include "probes/network/path_probe.h"

#include <algorithm>
#include <utility>

#include "system/network/frame.h"

namespace ddpdoctor {
namespace {

constexpr Duration tick = 100ms;
constexpr Duration suspicious_stall = 400ms;
constexpr std::uint32_t small_payload = 64 << 10;

}  // namespace

PathProbe::PathProbe(EventLoop& loop, PathTarget target, Done done)
    : loop_(loop),
      target_(std::move(target)),
      done_(std::move(done)),
      connector_(loop, target_.endpoint, {target_.patience, target_.segment_limit},
                 [this](Connector::Outcome outcome) { on_connection(std::move(outcome)); }),
      timer_(loop) {
  for (const Port port : target_.other_ports) {
    other_connectors_.emplace_back(
        loop, Endpoint{target_.endpoint.address, port}, Connector::Options{target_.patience},
        [this](Connector::Outcome outcome) { on_other_connection(std::move(outcome.connection)); });
  }
}

void PathProbe::on_other_connection(ConnectAttempt connection) {
  if (connection.contact != Contact::greeted) {
    result_.connection = std::move(connection);
    return finish(PathOutcome::not_connected);
  }
  if (++other_ports_answered_ == target_.other_ports.size() && payload_passed_) finish(PathOutcome::passed);
}

void PathProbe::on_connection(Connector::Outcome outcome) {
  result_.connection = std::move(outcome.connection);
  if (!outcome.stream) return finish(PathOutcome::not_connected);
  if (outcome.greeting.id != target_.id) return finish(PathOutcome::wrong_host);
  stream_ = std::move(outcome.stream);
  result_.mtu = path_mtu(stream_->fd());
  const auto pause = std::chrono::ceil<std::chrono::seconds>(target_.idle);
  header_ = sign(target_.token, payload_challenge(outcome.greeting.nonce)) + big_endian(target_.bytes) +
            big_endian(static_cast<std::uint32_t>(pause.count()));
  start_round();
}

void PathProbe::start_round() {
  round_start_ = Clock::now();
  result_.on_return = false;
  pacer_.emplace(loop_, *stream_);
  watch_progress();
  const auto read_verdict = [this] { stream_->read_into(verdict_, 4, then([this] { on_verdict(); })); };
  stream_->write(header_, then([this, read_verdict] { stream_->write(payload(target_.bytes), then(read_verdict)); }));
}

void PathProbe::on_verdict() {
  if (const auto verdict = from_big_endian(verdict_); verdict != 0) {
    result_.first_bad_byte = verdict - 1;
    return finish(PathOutcome::corrupted);
  }
  result_.on_return = true;
  progress_at_turn_ = stream_->progress();
  read_payload(*stream_, target_.bytes, first_bad_byte_, then([this] { end_round(); }));
}

void PathProbe::end_round() {
  if (first_bad_byte_) {
    result_.first_bad_byte = *first_bad_byte_;
    return finish(PathOutcome::corrupted);
  }
  if (target_.idle == 0s || after_idle_) {
    payload_passed_ = true;
    return other_ports_answered_ == target_.other_ports.size() ? finish(PathOutcome::passed) : timer_.cancel();
  }
  after_idle_ = true;
  timer_.start(target_.idle, [this] { start_round(); });
}

// Ticks are counted rather than the clock read, so that time in which this process didn't run is not a stall.
void PathProbe::watch_progress() {
  timer_.start(tick, [this] {
    const auto progress = stream_->progress();
    stalled_for_ = progress == std::exchange(progress_, progress) ? stalled_for_ + tick : 0ms;
    if (stalled_for_ + tick >= target_.patience && stalled_for_ > suspicious_stall) {
      return finish(is_starved() ? PathOutcome::too_slow : PathOutcome::stalled);
    }
    if (stalled_for_ == 0ms && since(round_start_) > target_.limit) return finish(PathOutcome::too_slow);
    if (stalled_for_ == suspicious_stall) try_smaller_packets();
    watch_progress();
  });
}

bool PathProbe::has_moved_data() const {
  return stream_ && stream_->progress() - progress_at_turn_ > 2 * std::int64_t{result_.mtu};
}

// Under heavy loss one connection can back off for seconds, which is not a path that carries nothing.
bool PathProbe::is_starved() const {
  if (after_idle_) return false;
  return has_moved_data() || (result_.passing_mtu == 0 && std::ranges::any_of(smaller_, &PathProbe::has_moved_data));
}

void PathProbe::try_smaller_packets() {
  if (target_.segment_limit.bytes != 0 || after_idle_ || !smaller_.empty()) return;
  // Full-sized packets pass, so the link is congested, and more connections would crowd out the control channel.
  if (has_moved_data()) return;
  const int headers = target_.endpoint.address.ipv6 ? 60 : 40;
  for (const int mtu : {8000, 4000, 1500, 1450, 1400, 1280, 576}) {
    if (mtu >= result_.mtu) continue;
    auto smaller = target_;
    smaller.bytes = small_payload;
    smaller.idle = 0s;
    smaller.other_ports.clear();
    smaller.segment_limit = {mtu - headers};
    smaller_.emplace_back(loop_, smaller, [this, mtu](const PathResult& result) {
      if (result.outcome == PathOutcome::passed) result_.passing_mtu = std::max(result_.passing_mtu, mtu);
    });
  }
}

Stream::Done PathProbe::then(Callback next) {
  return [this, next = std::move(next)](bool complete) { complete ? next() : finish(PathOutcome::broken); };
}

void PathProbe::finish(PathOutcome outcome) {
  const bool cut_off = outcome == PathOutcome::stalled || outcome == PathOutcome::broken;
  result_.outcome = after_idle_ && cut_off ? PathOutcome::dropped_when_idle : outcome;
  timer_.cancel();
  pacer_.reset();
  stream_.reset();
  smaller_.clear();
  other_connectors_.clear();
  std::exchange(done_, nullptr)(std::move(result_));
}

}  // namespace ddpdoctor
