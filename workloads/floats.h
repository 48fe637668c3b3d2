// Arrays of floats, and the loops over them that oneDNN is not asked for. Each gives the same bits on every CPU.
#pragma once

#include <span>

#include "collectives/buffer.h"
#include "facts/train/sketch.h"

namespace ddpdoctor {

// Zeroed and aligned. Pages cost nothing until they are touched.
class Floats {
 public:
  explicit Floats(std::size_t count) : memory_(count * sizeof(float)), count_(count) {}
  std::span<float> all() { return {reinterpret_cast<float*>(memory_.bytes().data()), count_}; }

 private:
  HostBuffer memory_;
  std::size_t count_;
};

// For these loops and for oneDNN, on the calling thread.
void use_threads(int count);

void add_to(std::span<float> sums, const float* more);
void add_and_rectify(std::span<float> sums, const float* more);
// The backward pass of a rectifier that gave `results`.
void keep_where_positive(std::span<float> gradient, const float* results);

// One step of PyTorch's SGD.
struct Descent {
  static constexpr float momentum = 0.9F;
  static constexpr float weight_decay = 1e-4F;
};
void descend(std::span<float> weights, float* velocity, const float* gradient, float learning_rate);

// On the calling thread alone.
Sketch sketch_of(std::span<const float> values);
double distance(std::span<const float> a, const float* b);

}  // namespace ddpdoctor
