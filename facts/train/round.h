// Training goes in rounds: the coordinator asks every rank for one, and each says what it saw. Both engines do.
#pragma once

#include <optional>
#include <vector>

#include "facts/train/sketch.h"
#include "system/units.h"

namespace ddpdoctor {

// start: build the model and take rank 0's weights. recompute: work out the next step's averaged gradient alone, from
// every rank's batch. evaluate: classify a share of the held-out images.
DDPDOCTOR_ENUM(Phase, start, steps, recompute, evaluate)

struct Round {
  Phase phase = Phase::start;
  int steps = 0;
  DDPDOCTOR_FIELDS(phase, steps)
};

struct StepRecord {
  std::optional<double> loss;  // none where it is not finite
  Latency compute{};
  Latency wait{};
  std::vector<Transfer> buckets;
  DDPDOCTOR_FIELDS(loss, compute, wait, buckets)
};

// One rank's comparison of the gradient that it received with the one that it recomputed.
struct Audit {
  // A batch is recomputed by everyone, but only this many say what they got, so that facts grow linearly.
  static constexpr int witnesses = 3;

  // The length of the difference, over the mean length of the ranks' own gradients. None where it is not finite.
  std::optional<double> error;
  std::vector<Sketch> recomputed;  // its own batch, and those of the next ranks; each is the sum over the buckets
  DDPDOCTOR_FIELDS(error, recomputed)
};

struct RankRound {
  int rank = 0;
  std::vector<StepRecord> steps;
  std::optional<Audit> audit;             // with the step that follows a recompute
  std::optional<std::uint32_t> checksum;  // of the weights, in every phase but steps; in the last, with the buffers
  int correct = 0;
  DDPDOCTOR_FIELDS(rank, steps, audit, checksum, correct)
};

}  // namespace ddpdoctor
