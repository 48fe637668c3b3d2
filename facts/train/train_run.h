// What came of training with one engine.
#pragma once

#include <optional>
#include <vector>

#include "facts/bench/bench.h"
#include "facts/train/round.h"
#include "facts/train/training.h"

namespace ddpdoctor {

struct TrainProgress {
  int steps = 0;
  std::optional<double> loss;  // the ranks' mean at the last of them; none where it is not finite
  int timed_steps = 0;         // all but the first, which warms up, unless it is the only one
  Latency elapsed{};           // in those
  DDPDOCTOR_FIELDS(steps, loss, timed_steps, elapsed)
};

// The mean loss since the point before.
struct CurvePoint {
  int step = 0;
  double loss = 0;
  DDPDOCTOR_FIELDS(step, loss)
};

struct RankPace {
  int threads = 1;
  Latency compute{};  // these two add up the timed steps
  Latency wait{};
  Latency typical_compute{};  // of one step: the median
  DDPDOCTOR_FIELDS(threads, compute, wait, typical_compute)
};

struct GroupAudit {
  // Other CPUs and thread counts round differently, which can tip a rectifier. So a miss counts only if it recurs.
  static constexpr double tolerance = 0.05;

  int step = 0;
  bool is_last_word = false;  // it follows a miss, is too far off for rounding, or has no step left to try again
  std::vector<Audit> ranks;
  std::vector<Sketch> sent;  // by rank, summed over the buckets
  DDPDOCTOR_FIELDS(step, is_last_word, ranks, sent)

  // None where one is not finite.
  std::optional<double> largest_error() const;
  // In a large group one rank's part is too small to show in the average, so each is held to its recomputation too.
  bool has_sent_its_own(std::size_t rank) const;
  bool has_passed() const;
};

struct MemoryShortage {
  MemoryLimit limit;
  Bytes needed = 0;  // by a rank
  DDPDOCTOR_FIELDS(limit, needed)
};

// It ends at the first sign of a fault.
struct TrainRun {
  Engine engine = Engine::native;
  Backend backend = Backend::gloo;
  Tensors tensors = Tensors::cpu;  // of the collectives, and with PyTorch, of the model too
  Strings transports;              // as in GroupRun
  std::uint64_t parameters = 0;
  int buckets = 0;  // PyTorch's own are not seen, and count as one

  TrainProgress progress;
  std::optional<double> first_loss;
  std::vector<CurvePoint> curve;
  std::vector<RankPace> paces;  // by rank
  std::vector<GroupAudit> audits;
  std::vector<std::uint32_t> checksums;  // of each rank's weights
  int checksum_step = 0;                 // after which they were last taken
  std::optional<int> correct;            // of the held-out images

  std::optional<MemoryShortage> shortage;
  std::optional<Exchange> imbalance;
  std::vector<int> not_finite;  // the ranks whose loss or gradient was not, at the last step
  std::vector<RankFailure> failures;
  DDPDOCTOR_FIELDS(engine, backend, tensors, transports, parameters, buckets, progress, first_loss, curve, paces,
                   audits, checksums, checksum_step, correct, shortage, imbalance, not_finite, failures)

  bool weights_differ() const;
  bool has_failed_audit() const { return !audits.empty() && audits.back().is_last_word && !audits.back().has_passed(); }
  bool has_fault() const;
};

// The training that every member was given, if their data agrees too and fits this group.
const Training* agreed_training(const Roster& roster);

// Whether every list and rank fits the roster.
bool fits(const TrainRun& run, const Roster& roster);

}  // namespace ddpdoctor
