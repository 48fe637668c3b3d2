#include "facts/train/training.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "facts/limits.h"

namespace ddpdoctor {
namespace {

bool is_from_one_to(std::optional<int> count, int most) { return !count || (*count >= 1 && *count <= most); }

bool is_within_limits(const DataView& data) {
  const auto& [channels, height, width] = data.shape;
  return is_from_one_to(channels, 3) && is_from_one_to(height, limits::image_side) &&
         is_from_one_to(width, limits::image_side) && data.images > 0 && data.held_out > 0;
}

}  // namespace

Strings settings_of(const Training& training) {
  const auto given = [](std::string_view flag, const auto& value) {
    return value ? fmt::format("{} {}", flag, *value) : fmt::format("no {}", flag);
  };
  const auto& engines = training.engines;
  return {training.follows_check ? "check --train" : "train",
          fmt::format("--model {}", name_of(training.model)),
          fmt::format("--engine {}", engines.empty()      ? "auto"
                                     : engines.size() > 1 ? "both"
                                                          : name_of(engines.front())),
          given("--steps", training.steps),
          given("--epochs", training.epochs),
          fmt::format("--batch-size {}", training.batch_size),
          given("--lr", training.learning_rate),
          fmt::format("--seed {}", training.seed),
          training.files ? "--data" : "no --data"};
}

bool is_within_limits(const Training& training) {
  const auto& files = training.files;
  return is_from_one_to(training.steps, limits::steps) && is_from_one_to(training.epochs, limits::steps) &&
         is_from_one_to(training.batch_size, limits::batch_size) && is_from_one_to(training.threads, limits::threads) &&
         training.engines.size() <= 2 && training.learning_rate.value_or(1) > 0 &&
         (!files || !files->error.empty() || is_within_limits(*files));
}

DataView data_of(const Training& training, int ranks) {
  if (training.files) return *training.files;
  // The ImageNet stem shrinks an image four times before the first block.
  const int side = is_for_imagenet(training.model) ? 32 : 16;
  return {.shape = {3, side, side},
          .images = std::max(8192, training.batch_size * std::min(ranks, limits::ranks)),
          .held_out = 1024};
}

double peak_learning_rate(const Training& training, int ranks) {
  constexpr double full_batch = 128;  // below which the rate falls in proportion
  // ResNet-50's wide classifier overshoots at the others' rate.
  const double full_rate = training.model == Model::resnet50 ? 0.05 : 0.1;
  return training.learning_rate.value_or(full_rate * std::min(1.0 * training.batch_size * ranks / full_batch, 1.0));
}

int steps_an_epoch(const Training& training, int ranks) {
  return data_of(training, ranks).images / ranks / training.batch_size;
}

std::int64_t planned_steps(const Training& training, int ranks) {
  constexpr int usual_steps = 200;
  if (!training.epochs) return training.steps.value_or(usual_steps);
  const auto in_epochs = std::int64_t{*training.epochs} * steps_an_epoch(training, ranks);
  return training.steps ? std::min<std::int64_t>(*training.steps, in_epochs) : in_epochs;
}

bool suits(const Training& training, int ranks) {
  return steps_an_epoch(training, ranks) > 0 && planned_steps(training, ranks) <= limits::steps;
}

}  // namespace ddpdoctor
