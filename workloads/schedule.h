// Which images, and which learning rate, belong to each step. Steps count from 0 here.
#pragma once

#include <cstdint>
#include <vector>

#include "facts/train/training.h"

namespace ddpdoctor {

// The shards of PyTorch's DistributedSampler with drop_last, so that both engines see the same batches.
class Sampler {
 public:
  Sampler(const Training& training, int ranks);

  std::vector<std::uint32_t> batch(int step, int rank);

 private:
  void shuffle(int epoch);

  std::uint32_t seed_;
  std::size_t batch_size_;
  std::size_t ranks_;
  int steps_an_epoch_;
  int epoch_ = -1;
  std::vector<std::uint32_t> order_;
};

// One cycle: up to the peak over the first quarter, and then down towards 0. It is made of straight lines, as cosines
// may differ in their last bit between nodes.
float learning_rate_at(double peak, int step, int steps);

}  // namespace ddpdoctor
