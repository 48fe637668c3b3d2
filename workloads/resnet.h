// The one description of the networks. Both engines build theirs from it.
#pragma once

#include <span>
#include <vector>

#include "facts/train/training.h"

namespace ddpdoctor {

// join: adds the shortcut, and rectifies.
DDPDOCTOR_ENUM(LayerKind, convolution, batch_norm, join, max_pool, mean_pool, linear)

struct LayerPlan {
  LayerKind kind = LayerKind::convolution;
  std::size_t input = 0;  // tensor 0 is the images, and tensor i + 1 is layer i's result
  std::size_t shortcut = 0;
  ImageShape in;
  ImageShape out;
  int kernel = 1;  // padded by half of it
  int stride = 1;
  bool rectifies = false;
  bool starts_at_zero = false;
  // In the order and layout of PyTorch's parameters(), and of its running means and variances.
  std::size_t first_weight = 0;
  std::size_t first_statistic = 0;
  DDPDOCTOR_FIELDS(kind, input, shortcut, in, out, kernel, stride, rectifies)

  std::size_t weights() const;
};

struct Architecture {
  std::vector<LayerPlan> layers;
  std::size_t weights = 0;
  std::size_t statistics = 0;

  // Floats that one image leaves behind for the backward pass.
  std::size_t activations() const;
  std::size_t largest_activation() const;
};

Architecture resnet(Model model, ImageShape images);

void draw_weights(const Architecture& architecture, std::uint64_t seed, std::span<float> weights);

}  // namespace ddpdoctor
