#include "workloads/resnet.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "workloads/random.h"

namespace ddpdoctor {
namespace {

struct Family {
  int first_width;
  std::vector<int> blocks;  // in each stage
  bool has_bottlenecks = false;
};

Family family_of(Model model) {
  switch (model) {
    case Model::resnet8:
      return {16, {1, 1, 1}};
    case Model::resnet20:
      return {16, {3, 3, 3}};
    case Model::resnet18:
      return {64, {2, 2, 2, 2}};
    case Model::resnet50:
      break;
  }
  return {64, {3, 4, 6, 3}, true};
}

// Each method adds layers, and returns the tensor that they end in.
class Builder {
 public:
  using Tensor = std::size_t;

  explicit Builder(ImageShape images) : shapes_{images} {}

  Tensor rectified(Tensor x, int channels, int kernel, int stride) {
    return add({.kind = LayerKind::batch_norm,
                .input = window(LayerKind::convolution, x, channels, kernel, stride),
                .rectifies = true});
  }

  Tensor max_pool(Tensor x) { return window(LayerKind::max_pool, x, shapes_[x].channels, 3, 2); }

  // As in torchvision, a bottleneck strides in its 3x3 convolution.
  Tensor block(Tensor x, int width, int stride, bool is_bottleneck, bool starts_as_identity) {
    const int channels = is_bottleneck ? 4 * width : width;
    auto path = rectified(is_bottleneck ? rectified(x, width, 1, 1) : x, width, 3, stride);
    path = normalised(path, channels, is_bottleneck ? 1 : 3, 1, starts_as_identity);
    const bool changes_shape = stride != 1 || shapes_[x].channels != channels;
    const auto shortcut = changes_shape ? normalised(x, channels, 1, stride, false) : x;
    return add({.kind = LayerKind::join, .input = path, .shortcut = shortcut});
  }

  Architecture finish(Tensor x, int outputs) {
    x = add({.kind = LayerKind::mean_pool, .input = x, .out = {shapes_[x].channels, 1, 1}});
    add({.kind = LayerKind::linear, .input = x, .out = {outputs, 1, 1}});
    return std::move(architecture_);
  }

 private:
  Tensor normalised(Tensor x, int channels, int kernel, int stride, bool starts_at_zero) {
    return add({.kind = LayerKind::batch_norm,
                .input = window(LayerKind::convolution, x, channels, kernel, stride),
                .starts_at_zero = starts_at_zero});
  }

  Tensor window(LayerKind kind, Tensor x, int channels, int kernel, int stride) {
    const auto shrunk = [&](int side) { return ((side - 1) / stride) + 1; };
    const ImageShape out{channels, shrunk(shapes_[x].height), shrunk(shapes_[x].width)};
    return add({.kind = kind, .input = x, .out = out, .kernel = kernel, .stride = stride});
  }

  Tensor add(LayerPlan layer) {
    layer.in = shapes_[layer.input];
    if (layer.out.size() == 0) layer.out = layer.in;
    layer.first_weight = architecture_.weights;
    layer.first_statistic = architecture_.statistics;
    architecture_.weights += layer.weights();
    if (layer.kind == LayerKind::batch_norm) architecture_.statistics += layer.weights();
    architecture_.layers.push_back(layer);
    shapes_.push_back(layer.out);
    return shapes_.size() - 1;
  }

  Architecture architecture_;
  std::vector<ImageShape> shapes_;
};

}  // namespace

std::size_t LayerPlan::weights() const {
  const int a_channel = kind == LayerKind::convolution  ? in.channels * kernel * kernel
                        : kind == LayerKind::linear     ? in.channels + 1
                        : kind == LayerKind::batch_norm ? 2
                                                        : 0;
  return static_cast<std::size_t>(out.channels) * static_cast<std::size_t>(a_channel);
}

std::size_t Architecture::activations() const {
  auto count = layers.front().in.size();
  for (const auto& layer : layers) count += layer.kind == LayerKind::join ? 0 : layer.out.size();
  return count;
}

std::size_t Architecture::largest_activation() const {
  return std::ranges::max(layers, {}, [](const LayerPlan& layer) { return layer.out.size(); }).out.size();
}

Architecture resnet(Model model, ImageShape images) {
  const auto family = family_of(model);
  const bool is_large = is_for_imagenet(model);
  Builder builder(images);
  int width = family.first_width;
  auto x = is_large ? builder.max_pool(builder.rectified(0, width, 7, 2)) : builder.rectified(0, width, 3, 1);
  for (const int blocks : family.blocks) {
    for (int i = 0; i < blocks; ++i) {
      const int stride = i == 0 && width != family.first_width ? 2 : 1;
      // Otherwise the large ones need a far longer warm-up than a short run has.
      x = builder.block(x, width, stride, family.has_bottlenecks, is_large);
    }
    width *= 2;
  }
  return builder.finish(x, is_large ? 1000 : label_count);
}

void draw_weights(const Architecture& architecture, std::uint64_t seed, std::span<float> weights) {
  Random random(seed);
  for (const auto& layer : architecture.layers) {
    const auto own = weights.subspan(layer.first_weight, layer.weights());
    if (layer.kind == LayerKind::batch_norm) {
      std::ranges::fill(own, 0);
      if (!layer.starts_at_zero) std::ranges::fill(own.first(own.size() / 2), 1);
      continue;
    }
    // PyTorch's default for both kinds.
    const float bound = 1 / std::sqrt(static_cast<float>(layer.in.channels * layer.kernel * layer.kernel));
    for (auto& weight : own) weight = bound * random.signed_fraction();
  }
}

}  // namespace ddpdoctor
