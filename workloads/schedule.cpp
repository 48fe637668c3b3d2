#include "workloads/schedule.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace ddpdoctor {

Sampler::Sampler(const Training& training, int ranks)
    : seed_(training.seed),
      batch_size_(static_cast<std::size_t>(training.batch_size)),
      ranks_(static_cast<std::size_t>(ranks)),
      steps_an_epoch_(steps_an_epoch(training, ranks)),
      order_(static_cast<std::size_t>(data_of(training, ranks).images)) {}

// As torch.randperm does.
void Sampler::shuffle(int epoch) {
  epoch_ = epoch;
  std::mt19937 generator(seed_ + static_cast<std::uint32_t>(epoch));
  std::iota(order_.begin(), order_.end(), 0);
  for (std::size_t i = 0; i + 1 < order_.size(); ++i)
    std::swap(order_[i], order_[i + (generator() % (order_.size() - i))]);
}

std::vector<std::uint32_t> Sampler::batch(int step, int rank) {
  if (step / steps_an_epoch_ != epoch_) shuffle(step / steps_an_epoch_);
  const auto first = static_cast<std::size_t>(step % steps_an_epoch_) * batch_size_;
  std::vector<std::uint32_t> images(batch_size_);
  for (std::size_t i = 0; i < batch_size_; ++i)
    images[i] = order_.at(((first + i) * ranks_) + static_cast<std::size_t>(rank));
  return images;
}

float learning_rate_at(double peak, int step, int steps) {
  const double along = (step + 0.5) / steps;
  return static_cast<float>(peak * std::min(along * 4, (1 - along) * 4 / 3));
}

}  // namespace ddpdoctor
