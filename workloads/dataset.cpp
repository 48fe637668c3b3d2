#include "workloads/dataset.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "workloads/random.h"

namespace ddpdoctor {
namespace {

// How far a wave moves from one pixel to the next, in 256ths of its period: five directions at two spacings.
struct Slope {
  int across;
  int down;
};
constexpr std::array<Slope, label_count> slopes{
    {{64, 0}, {52, 38}, {20, 61}, {-20, 61}, {-52, 38}, {36, 0}, {29, 21}, {11, 34}, {-11, 34}, {-29, 21}}};

// In whole numbers, so that every node gets the same pixels.
void draw_stripes(Random& random, Slope slope, const ImageShape& shape, std::uint8_t* pixel) {
  constexpr int noise = 56;
  slope.across += random.between(-4, 4);
  slope.down += random.between(-4, 4);
  // With any phase at all, the ImageNet models don't find the stripes in 200 steps.
  const int phase = random.between(-80, 80);
  struct Channel {
    int base;
    int contrast;
  };
  std::vector<Channel> channels(static_cast<std::size_t>(shape.channels));
  for (auto& [base, contrast] : channels) {
    base = random.between(96, 160);
    contrast = random.between(16, 39);
  }
  for (int y = 0; y < shape.height; ++y) {
    for (int x = 0; x < shape.width; ++x) {
      const auto angle = static_cast<std::uint8_t>(phase + (x * slope.across) + (y * slope.down));
      const int wave = std::abs(angle - 128) - 64;
      for (const auto& [base, contrast] : channels)
        *pixel++ = static_cast<std::uint8_t>(base + (contrast * wave / 64) + random.between(-noise, noise));
    }
  }
}

// Stripes, whose direction and spacing give the class. Their shift, colours and noise are drawn regardless of it, so an
// image's brightness or mean colour says nothing.
Dataset generate_dataset(const DataView& view, std::uint32_t seed) {
  const auto count = static_cast<std::size_t>(view.images) + static_cast<std::size_t>(view.held_out);
  Dataset data{view, std::vector<std::uint8_t>(count * view.shape.size()), std::vector<std::uint8_t>(count)};
  Random random(~std::uint64_t{seed});  // not the weights' numbers
  for (std::size_t i = 0; i < count; ++i) {
    data.labels[i] = static_cast<std::uint8_t>(i % label_count);
    draw_stripes(random, slopes.at(data.labels[i]), view.shape, &data.pixels[i * view.shape.size()]);
  }
  return data;
}

}  // namespace

void Dataset::copy_image(std::size_t index, std::span<float> to) const {
  std::ranges::transform(std::span(pixels).subspan(index * to.size(), to.size()), to.begin(),
                         [](std::uint8_t pixel) { return static_cast<float>(pixel - 128) / 64; });
}

Dataset load_dataset(const Training& training, int ranks) {
  if (!training.files) return generate_dataset(data_of(training, ranks), training.seed);
  auto data = read_dataset(training.data_folder);
  if (data.view != training.files)
    throw DataError("the files in " + shown(training.data_folder) + " changed after the doctor first read them");
  return data;
}

}  // namespace ddpdoctor
