// Trains the native network on one batch, for comparison with PyTorch.
// Arguments: the model, the batch size, and the images' channels and side. It reads floats: the weights, the NHWC
// images and the labels. It writes floats: the loss, the gradient, the running statistics, the loss in inference, and
// the weights after two steps of SGD along that gradient at a rate of 0.5.
#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

#include "workloads/neural_net.h"

namespace ddpdoctor {
namespace {

bool read(std::span<float> values) { return std::fread(values.data(), 4, values.size(), stdin) == values.size(); }
void write(std::span<const float> values) { std::fwrite(values.data(), 4, values.size(), stdout); }
void write(double value) { write(std::vector{static_cast<float>(value)}); }

int run(const Strings& words) {
  const auto models = all_values<Model>();
  const auto model = *std::ranges::find(models, words.at(1), name_of<Model>);
  const int side = std::stoi(words.at(4));
  Network network(resnet(model, {std::stoi(words.at(3)), side, side}), std::stoi(words.at(2)));
  std::vector<float> labels(network.labels().size());
  if (!read(network.weights()) || !read(network.images()) || !read(labels) || std::getchar() != EOF) return 1;
  std::ranges::transform(labels, network.labels().begin(),
                         [](float label) { return static_cast<std::uint8_t>(label); });

  // A pass must leave nothing behind that changes the next.
  for (const auto pass : {Pass::recompute, Pass::train}) {
    const double loss = network.forward(pass);
    network.backward(1, [](std::size_t /*first_ready*/) {});
    if (pass == Pass::train) write(loss);
  }
  write(network.gradient());
  write(network.statistics());
  write(network.forward(Pass::infer));
  Floats velocity(network.weights().size());
  for (int i = 0; i < 2; ++i) descend(network.weights(), velocity.all().data(), network.gradient().data(), 0.5F);
  write(network.weights());
  return 0;
}

}  // namespace
}  // namespace ddpdoctor

int main(int argc, char** argv) { return ddpdoctor::run({argv, argv + argc}); }
