// What a training run is asked to do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "system/fields.h"
#include "system/text/text.h"

namespace ddpdoctor {

DDPDOCTOR_ENUM(Model, resnet8, resnet20, resnet18, resnet50)
DDPDOCTOR_ENUM(Engine, native, torch)
DDPDOCTOR_ENUM(DataKind, generated, idx, cifar10)

constexpr int label_count = 10;

// These have torchvision's stem and its 1,000 outputs, whatever the data.
constexpr bool is_for_imagenet(Model model) { return model == Model::resnet18 || model == Model::resnet50; }

struct ImageShape {
  int channels = 0;
  int height = 0;
  int width = 0;
  DDPDOCTOR_FIELDS(channels, height, width)

  std::size_t size() const {
    return static_cast<std::size_t>(channels) * static_cast<std::size_t>(height) * static_cast<std::size_t>(width);
  }
  auto operator<=>(const ImageShape&) const = default;
};

// A data set without its pixels.
struct DataView {
  DataKind kind = DataKind::generated;
  ImageShape shape;
  int images = 0;  // to train on
  int held_out = 0;
  std::uint32_t checksum = 0;  // of files' pixels and labels
  std::string error;           // why the files can't be used
  bool timed_out = false;
  DDPDOCTOR_FIELDS(kind, shape, images, held_out, checksum, error, timed_out)

  bool operator==(const DataView&) const = default;
};

struct Training {
  Model model = Model::resnet8;
  std::vector<Engine> engines;  // none where the doctor chooses
  std::optional<int> steps;
  std::optional<int> epochs;
  int batch_size = 32;  // of one rank
  std::optional<double> learning_rate;
  std::uint32_t seed = 0;
  bool follows_check = false;  // with `check --train`

  // These may differ between members.
  std::optional<int> threads;
  std::string data_folder;
  std::optional<DataView> files;  // what is in it
  DDPDOCTOR_FIELDS(model, engines, steps, epochs, batch_size, learning_rate, seed, follows_check, threads, data_folder,
                   files)
};

// What every rank must agree on, as the command and then as flags.
Strings settings_of(const Training& training);
bool is_within_limits(const Training& training);

// The files, or the images that a group of this size generates.
DataView data_of(const Training& training, int ranks);

// --lr, or else what suits the model and the global batch.
double peak_learning_rate(const Training& training, int ranks);

// Whole global batches only, so 0 where the data is smaller than one.
int steps_an_epoch(const Training& training, int ranks);
// The fewer of --steps and --epochs. It may be past the limit.
std::int64_t planned_steps(const Training& training, int ranks);
// Whether so many ranks have a step to take, and no more than the limit.
bool suits(const Training& training, int ranks);

}  // namespace ddpdoctor
