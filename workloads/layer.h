// The seam between the network and oneDNN.
#pragma once

#include <memory>

#include "workloads/resnet.h"

namespace ddpdoctor {

// recompute: like train, but it leaves the running statistics alone.
enum class Pass : std::uint8_t { train, recompute, infer };

// Where a layer's numbers live, for as long as it does. The images are NHWC and the logits plain; all tensors between
// have one layout, which only the layers know.
struct LayerMemory {
  const float* input = nullptr;
  const float* shortcut = nullptr;
  float* output = nullptr;  // a join's is its input
  const float* weights = nullptr;
  float* weight_gradient = nullptr;
  float* statistics = nullptr;
};

// Neither pass allocates a tensor.
class Layer {
 public:
  virtual ~Layer() = default;
  virtual void forward(Pass pass) = 0;
  // Overwrites the weights' gradient and `of_input`, which is null for the images. A join turns `of_output` into the
  // gradient of both its inputs instead.
  virtual void backward(float* of_output, float* of_input) = 0;
};

// It must outlive its layers.
class LayerMaker {
 public:
  virtual ~LayerMaker() = default;
  virtual std::unique_ptr<Layer> make(const LayerPlan& plan, const LayerMemory& memory) = 0;
};

std::unique_ptr<LayerMaker> onednn_layers(int batch_size);

}  // namespace ddpdoctor
