#include "workloads/neural_net.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t cache_line = 16;  // in floats

}  // namespace

Network::Network(Architecture architecture, int batch_size)
    : architecture_(std::move(architecture)),
      batch_size_(static_cast<std::size_t>(batch_size)),
      weights_(architecture_.weights),
      statistics_(architecture_.statistics),
      gradient_(architecture_.weights),
      activations_((architecture_.activations() * batch_size_) + (cache_line * (architecture_.layers.size() + 1))),
      labels_(batch_size_),
      log_sums_(batch_size_),
      gradient_of_(architecture_.layers.size() + 1),
      maker_(onednn_layers(batch_size)) {
  auto room = activations_.all();
  const auto take = [&](const ImageShape& shape) {
    const auto tensor = room.first(shape.size() * batch_size_);
    room = room.subspan((tensor.size() + cache_line - 1) / cache_line * cache_line);
    return tensor;
  };
  std::vector tensors{take(architecture_.layers.front().in)};
  for (const auto& plan : architecture_.layers) {
    tensors.push_back(plan.kind == LayerKind::join ? tensors[plan.input] : take(plan.out));
    const auto running = statistics().subspan(plan.first_statistic);
    if (plan.kind == LayerKind::batch_norm) std::fill_n(running.begin() + plan.out.channels, plan.out.channels, 1);
    layers_.push_back(maker_->make(plan, {.input = tensors[plan.input].data(),
                                          .shortcut = tensors[plan.shortcut].data(),
                                          .output = tensors.back().data(),
                                          .weights = weights().data() + plan.first_weight,
                                          .weight_gradient = gradient().data() + plan.first_weight,
                                          .statistics = running.data()}));
  }
  images_ = tensors.front();
  logits_ = tensors.back();
}

std::span<const float> Network::logits_of(std::size_t image) const {
  const auto outputs = logits_.size() / batch_size_;
  return logits_.subspan(image * outputs, outputs);
}

double Network::forward(Pass pass) {
  for (const auto& layer : layers_) layer->forward(pass);
  double loss = 0;
  for (std::size_t image = 0; image < batch_size_; ++image) {
    const auto logits = logits_of(image);
    const double largest = std::ranges::max(logits);
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - largest);
    log_sums_[image] = largest + std::log(sum);
    loss += log_sums_[image] - logits[labels_[image]];
  }
  return loss / static_cast<double>(batch_size_);
}

int Network::count_correct(std::size_t count) const {
  int correct = 0;
  for (std::size_t image = 0; image < count; ++image) {
    const auto logits = logits_of(image);
    correct += std::ranges::max_element(logits) - logits.begin() == labels_[image] ? 1 : 0;
  }
  return correct;
}

Network::Sheet& Network::free_sheet() {
  auto* sheet = first_where(sheets_, [](const Sheet& each) { return each.users == 0; });
  return sheet != nullptr ? *sheet : sheets_.emplace_back(architecture_.largest_activation() * batch_size_);
}

// A block's input gets two gradients. The later one is never shared, so it can take the sum.
void Network::give(std::size_t tensor, Sheet& sheet, std::size_t count) {
  ++sheet.users;
  auto* earlier = std::exchange(gradient_of_[tensor], &sheet);
  if (earlier == nullptr) return;
  add_to({sheet.data(), count}, earlier->data());
  --earlier->users;
}

void Network::backward(float scale, const OnReady& on_ready) {
  auto& of_logits = free_sheet();
  std::size_t next = 0;
  const double share = scale / static_cast<double>(batch_size_);
  for (std::size_t image = 0; image < batch_size_; ++image) {
    const auto logits = logits_of(image);
    for (std::size_t i = 0; i < logits.size(); ++i) {
      const double error = std::exp(logits[i] - log_sums_[image]) - (i == labels_[image] ? 1 : 0);
      // Subnormal numbers are a hundred times slower on some CPUs, and would make a sound rank a straggler.
      of_logits.data()[next++] = std::abs(error) < 1e-20 ? 0 : static_cast<float>(share * error);
    }
  }
  give(layers_.size(), of_logits, logits_.size());

  for (auto i = layers_.size(); i-- > 0;) {
    const auto& plan = architecture_.layers[i];
    auto& of_output = *std::exchange(gradient_of_[i + 1], nullptr);
    auto& of_input = plan.kind == LayerKind::join ? of_output : free_sheet();
    layers_[i]->backward(of_output.data(), plan.input == 0 ? nullptr : of_input.data());
    const auto count = plan.in.size() * batch_size_;
    if (plan.input != 0) give(plan.input, of_input, count);
    if (plan.kind == LayerKind::join) give(plan.shortcut, of_input, count);
    --of_output.users;
    on_ready(plan.first_weight);
  }
}

}  // namespace ddpdoctor
