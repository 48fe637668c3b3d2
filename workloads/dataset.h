#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "facts/train/training.h"

namespace ddpdoctor {

// The message names the file and what is wrong with it.
struct DataError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The images to train on, and then the held-out ones. Pixels are NHWC.
struct Dataset {
  DataView view;
  std::vector<std::uint8_t> pixels;
  std::vector<std::uint8_t> labels;

  // As the model takes it.
  void copy_image(std::size_t index, std::span<float> to) const;
};

// What the run trains on. Throws DataError, also where the files are no longer those that were announced.
Dataset load_dataset(const Training& training, int ranks);

// MNIST's or Fashion-MNIST's IDX files, or CIFAR-10's binary ones, in the folder or where their archives and
// torchvision put them below it. Throws DataError.
Dataset read_dataset(const std::string& folder);

}  // namespace ddpdoctor
