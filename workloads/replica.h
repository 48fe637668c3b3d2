#pragma once

#include <functional>
#include <optional>
#include <string>

#include "facts/train/round.h"
#include "workloads/dataset.h"
#include "workloads/neural_net.h"
#include "workloads/reducer.h"
#include "workloads/schedule.h"

namespace ddpdoctor {

// Each rank draws different weights, so that replicas are equal only if rank 0's broadcast works.
inline std::uint64_t weight_seed(const Training& training, int rank) {
  return (std::uint64_t{training.seed} << 32U) + static_cast<std::uint64_t>(rank);
}

// One rank of the native engine. torch_rank.py does the same in PyTorch. Calls throw what the communicator throws.
class Replica {
 public:
  // `on_step` hears what it is doing, several times a second.
  Replica(Communicator& group, const Training& training, int threads, Communicator::OnStep on_step);

  RankRound perform(const Round& round);

 private:
  // The averaged gradient that the next step should give.
  struct Expectation {
    explicit Expectation(std::size_t count) : gradient(count) {}
    Floats gradient;
    double scale = 0;
    Audit audit;
  };

  StepRecord take_step(std::optional<Audit>& audit);
  void recompute();
  int evaluate();
  void load(std::span<const std::uint32_t> images);
  void begin(std::string activity);
  void show_life();

  int rank_;
  int ranks_;
  double peak_rate_;
  int planned_steps_;
  Communicator::OnStep on_step_;
  std::string activity_;
  Instant last_shown_;
  Dataset data_;
  Sampler sampler_;
  Network network_;
  Floats velocity_;
  Reducer reducer_;
  std::optional<Expectation> expected_;
  int step_ = 0;
};

}  // namespace ddpdoctor
