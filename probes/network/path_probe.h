#pragma once

#include <list>

#include "facts/network/paths.h"
#include "probes/network/connector.h"
#include "probes/network/pacer.h"
#include "probes/network/payload.h"

namespace ddpdoctor {

struct PathTarget {
  Endpoint endpoint;
  std::vector<Port> other_ports;  // which need only answer
  std::string id;                 // the doctor that must answer
  std::string token;
  Duration patience{};  // for silence
  Duration limit{};     // for a transfer that keeps moving
  Duration idle{};      // if not zero, a second round follows this pause
  std::uint32_t bytes = payload_size;
  SegmentLimit segment_limit;
};

// Tests one path: who answers, and whether a payload arrives intact each way. While a transfer stalls, it tries
// smaller packets alongside, which is how an MTU black hole is told from other silence.
class PathProbe {
 public:
  using Done = std::function<void(PathResult)>;  // may destroy the probe

  PathProbe(EventLoop& loop, PathTarget target, Done done);

 private:
  void on_connection(Connector::Outcome outcome);
  void on_other_connection(ConnectAttempt connection);
  void start_round();
  void on_verdict();
  void end_round();
  void watch_progress();
  // Whether several full-sized packets have passed in the direction that is being tested.
  bool has_moved_data() const;
  bool is_starved() const;
  void try_smaller_packets();
  Stream::Done then(Callback next);
  void finish(PathOutcome outcome);

  EventLoop& loop_;
  PathTarget target_;
  Done done_;
  PathResult result_;
  Connector connector_;
  std::list<Connector> other_connectors_;
  std::size_t other_ports_answered_ = 0;
  bool payload_passed_ = false;
  std::unique_ptr<Stream> stream_;
  std::optional<Pacer> pacer_;
  Timer timer_;
  std::string header_;
  std::string verdict_;
  std::optional<std::uint32_t> first_bad_byte_;
  bool after_idle_ = false;
  std::int64_t progress_ = 0;
  std::int64_t progress_at_turn_ = 0;
  Duration stalled_for_{};
  Instant round_start_;
  std::list<PathProbe> smaller_;
};

}  // namespace ddpdoctor
