#include "commands/train/training_flags.h"

#include <limits>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// People write "ResNet-20" too.
Model read_model(const std::string& text) {
  auto name = lower_case(text);
  std::erase_if(name, [](char c) { return c == '-' || c == '_'; });
  for (const auto model : all_values<Model>()) {
    if (name == name_of(model)) return model;
  }
  refuse("--model", text, "expected resnet8, resnet20, resnet18 or resnet50");
}

std::vector<Engine> read_engines(const std::string& text) {
  if (text == "auto") return {};
  if (text == "native") return {Engine::native};
  if (text == "torch" || text == "pytorch") return {Engine::torch};
  if (text == "both") return all_values<Engine>();
  refuse("--engine", text, "expected auto, native, torch or both");
}

double read_rate(const std::string& text) {
  const double rate = parse_decimal(text).value_or(0);
  if (rate <= 0 || rate > std::numeric_limits<float>::max())
    refuse("--lr", text, "expected a number above 0, such as 0.05");
  return rate;
}

}  // namespace

Training read_training(const JobFlags& flags) {
  const auto counted = [&](const std::string& flag, int most) {
    return flags.contains(flag) ? std::optional(read_count(flags, flag, 1, most, 1)) : std::nullopt;
  };
  Training training{.steps = counted("--steps", limits::steps),
                    .epochs = counted("--epochs", limits::steps),
                    .threads = counted("--threads", limits::threads)};
  if (flags.contains("--model")) training.model = read_model(flags.at("--model"));
  if (flags.contains("--engine")) training.engines = read_engines(flags.at("--engine"));
  if (flags.contains("--lr")) training.learning_rate = read_rate(flags.at("--lr"));
  // Batch norm needs two images.
  training.batch_size = read_count(flags, "--batch-size", 2, limits::batch_size, training.batch_size);
  training.seed = static_cast<std::uint32_t>(read_count(flags, "--seed", 0, std::numeric_limits<int>::max(), 0));
  if (flags.contains("--data")) {
    training.data_folder = flags.at("--data");
    if (training.data_folder.empty() || training.data_folder.size() > limits::setting_length)
      refuse("--data", training.data_folder, "expected a folder");
  }
  return training;
}

}  // namespace ddpdoctor
