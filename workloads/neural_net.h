#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "workloads/floats.h"
#include "workloads/layer.h"

namespace ddpdoctor {

// One copy of a model, for batches of one size, with a cross-entropy loss. It knows nothing of other ranks.
class Network {
 public:
  // Called after each layer of a backward pass: the gradient is final from this index on.
  using OnReady = std::function<void(std::size_t first_ready)>;

  Network(Architecture architecture, int batch_size);

  const Architecture& architecture() const { return architecture_; }
  std::span<float> weights() { return weights_.all(); }
  std::span<float> statistics() { return statistics_.all(); }
  std::span<float> gradient() { return gradient_.all(); }

  // The batch, to be filled in before a forward pass. Images are NHWC.
  std::span<float> images() { return images_; }
  std::span<std::uint8_t> labels() { return labels_; }

  // The mean loss.
  double forward(Pass pass);
  // Of the last forward pass's first `count` images.
  int count_correct(std::size_t count) const;
  // The gradient of `scale` times that loss.
  void backward(float scale, const OnReady& on_ready);

 private:
  // Few tensors' gradients are needed at once, so they take turns in these, which stay in cache.
  struct Sheet {
    explicit Sheet(std::size_t count) : memory(count) {}
    Floats memory;
    int users = 0;
    float* data() { return memory.all().data(); }
  };

  Sheet& free_sheet();
  void give(std::size_t tensor, Sheet& sheet, std::size_t count);
  std::span<const float> logits_of(std::size_t image) const;

  Architecture architecture_;
  std::size_t batch_size_;
  Floats weights_;
  Floats statistics_;
  Floats gradient_;
  Floats activations_;
  std::span<float> images_;
  std::span<float> logits_;
  std::vector<std::uint8_t> labels_;
  std::vector<double> log_sums_;  // of each image's exponentials
  std::deque<Sheet> sheets_;
  std::vector<Sheet*> gradient_of_;  // by tensor
  std::unique_ptr<LayerMaker> maker_;
  std::vector<std::unique_ptr<Layer>> layers_;
};

}  // namespace ddpdoctor
