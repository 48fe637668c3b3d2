#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>

#include <fmt/format.h>
#include <zlib.h>

#include "facts/limits.h"
#include "system/containers.h"
#include "system/files.h"
#include "system/network/frame.h"
#include "system/text/phrases.h"
#include "workloads/dataset.h"

namespace ddpdoctor {
namespace {

namespace fs = std::filesystem;
using ByteList = std::vector<std::uint8_t>;

// Gzipped or not, whatever its name says.
class DataFile {
 public:
  explicit DataFile(fs::path path) : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe"), gzclose) {
    if (!file_) refuse("can't be read: " + error_text(errno));
    gzbuffer(file_.get(), 1 << 17);
  }

  // Appends `count` bytes, or those that are left, and returns how many. Memory is touched only as they come.
  std::size_t read(ByteList& bytes, std::size_t count) {
    constexpr std::size_t piece = 1 << 20;
    const auto start = bytes.size();
    for (bool has_more = true; has_more && bytes.size() - start < count;) {
      const auto end = bytes.size();
      const auto wanted = std::min(piece, count - (end - start));
      bytes.resize(end + wanted);
      const auto got = gzfread(&bytes[end], 1, wanted, file_.get());
      bytes.resize(end + got);
      has_more = got == wanted;
    }
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) refuse("can't be read: " + error_text(errno));
    if (status == Z_BUF_ERROR) refuse("is truncated: its gzip stream stops short");
    if (status != Z_OK) refuse("is damaged: its gzip stream doesn't decode, or fails its checksum");
    return bytes.size() - start;
  }

  std::string read_text(std::size_t count) {
    ByteList bytes;
    read(bytes, count);
    return {bytes.begin(), bytes.end()};
  }

  [[noreturn]] void refuse(std::string_view what) const {
    throw DataError(fmt::format("{} {}", shown(path_.filename().string()), what));
  }

  void require_label(std::size_t image, int label) const {
    if (label < label_count) return;
    refuse(fmt::format("has a label out of range: {} for image {}, where 0 to {} are allowed", label, image,
                       label_count - 1));
  }

  void require_room(const Dataset& data, double more_bytes) const {
    if (static_cast<double>(data.pixels.size()) + more_bytes <= static_cast<double>(limits::data_set)) return;
    refuse("takes the data set past the limit of " + bytes_text(limits::data_set));
  }

 private:
  fs::path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

// The sizes in an IDX file's header.
std::vector<std::uint32_t> read_idx_header(DataFile& file, std::size_t dimensions, std::string_view content) {
  constexpr std::uint32_t unsigned_bytes = 0x0800;
  const auto header = file.read_text(4 * (1 + dimensions));
  if (header.empty()) file.refuse("is empty");
  if (header.size() >= 4 && from_big_endian(header) != unsigned_bytes + dimensions) {
    file.refuse(fmt::format("is not an IDX file of {}: it starts with {}, not {:08x}", content,
                            header.starts_with('<') ? "HTML, as a failed download does" : to_hex(header.substr(0, 4)),
                            unsigned_bytes + dimensions));
  }
  if (header.size() < 4 * (1 + dimensions)) file.refuse("is truncated within its header");
  std::vector<std::uint32_t> sizes;
  for (std::size_t i = 1; i <= dimensions; ++i) sizes.push_back(from_big_endian(header.substr(4 * i)));
  return sizes;
}

void read_idx_body(DataFile& file, ByteList& bytes, std::size_t count, std::size_t each, std::string_view noun) {
  if (const auto got = file.read(bytes, count * each); got < count * each)
    file.refuse(fmt::format("is truncated: it has {} of its {}", got / each, count_of(count, noun)));
  if (!file.read_text(1).empty())
    file.refuse(fmt::format("goes on after the {} that it states", count_of(count, noun)));
}

// These two add a file's images to the data, and return how many.
int add_idx(const fs::path& image_path, const fs::path& label_path, Dataset& data) {
  DataFile images(image_path);
  DataFile labels(label_path);
  const auto sizes = read_idx_header(images, 3, "images");
  const std::size_t count = sizes[0];
  const auto [narrow, wide] = std::minmax(sizes[1], sizes[2]);
  if (narrow < limits::least_image_side || wide > limits::image_side) {
    images.refuse(fmt::format("has images of {}x{} pixels, where a side may have {} to {}", sizes[1], sizes[2],
                              limits::least_image_side, limits::image_side));
  }
  const ImageShape shape{1, static_cast<int>(sizes[1]), static_cast<int>(sizes[2])};
  if (const auto& first = data.view.shape; !data.labels.empty() && shape != first) {
    images.refuse(fmt::format("has images of {}x{} pixels, but those to train on are {}x{}", shape.height, shape.width,
                              first.height, first.width));
  }
  data.view.shape = shape;
  if (count == 0) images.refuse("has no images");
  images.require_room(data, static_cast<double>(count * shape.size()));
  if (const auto stated = read_idx_header(labels, 1, "labels").front(); stated != count) {
    labels.refuse(fmt::format("has {}, but {} has {}", count_of(stated, "label"), shown(image_path.filename().string()),
                              count_of(count, "image")));
  }
  // With room for the usual share of held-out images, so that the first ones need not be copied.
  if (data.pixels.empty()) data.pixels.reserve(count * shape.size() * 5 / 4);
  read_idx_body(images, data.pixels, count, shape.size(), "image");
  read_idx_body(labels, data.labels, count, 1, "label");
  for (std::size_t i = 0; i < count; ++i) labels.require_label(i, data.labels[data.labels.size() - count + i]);
  return static_cast<int>(count);
}

int add_cifar(const fs::path& path, Dataset& data) {
  constexpr std::size_t plane = 32 * 32;
  constexpr std::size_t record_size = 1 + (3 * plane);
  DataFile file(path);
  std::size_t count = 0;
  for (ByteList record; file.read(record, record_size) > 0; record.clear(), ++count) {
    if (count == 0 && record[0] == 0x80) file.refuse("is a Python pickle; get CIFAR-10's binary version");
    if (record.size() < record_size) {
      file.refuse(fmt::format("is truncated, or not CIFAR-10's: image {} has {} of its {} bytes", count, record.size(),
                              record_size));
    }
    file.require_label(count, record[0]);
    file.require_room(data, record_size);
    data.labels.push_back(record[0]);
    for (std::size_t i = 1; i <= plane; ++i)
      data.pixels.insert(data.pixels.end(), {record[i], record[i + plane], record[i + (2 * plane)]});
  }
  if (count == 0) file.refuse("is empty");
  return static_cast<int>(count);
}

// Under the names that downloads and unpackers give it. Some make a folder of that name around the file.
std::optional<fs::path> find_file(const fs::path& folder, const std::string& name) {
  auto dotted = name;
  if (const auto dash = name.find("-idx"); dash != std::string::npos) dotted[dash] = '.';
  for (const auto& each : {fs::path(name), fs::path(name + ".gz"), fs::path(dotted), fs::path(dotted + ".gz"),
                           fs::path(name) / name, fs::path(name) / dotted}) {
    if (std::error_code absent; fs::is_regular_file(folder / each, absent)) return folder / each;
  }
  return std::nullopt;
}

fs::path require_file(const fs::path& folder, const std::string& name) {
  if (auto path = find_file(folder, name)) return *path;
  throw DataError(fmt::format("{} lacks {}", shown(folder.string()), name));
}

constexpr std::array idx_names{"train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte",
                               "t10k-labels-idx1-ubyte"};
constexpr std::array cifar_names{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                                 "data_batch_4.bin", "data_batch_5.bin", "test_batch.bin"};

Dataset read_idx(const fs::path& folder) {
  std::vector<fs::path> paths(idx_names.size());
  std::ranges::transform(idx_names, paths.begin(), [&](const char* name) { return require_file(folder, name); });
  Dataset data{{.kind = DataKind::idx}};
  data.view.images = add_idx(paths[0], paths[1], data);
  data.view.held_out = add_idx(paths[2], paths[3], data);
  return data;
}

Dataset read_cifar(const fs::path& folder) {
  Dataset data{{.kind = DataKind::cifar10, .shape = {3, 32, 32}}};
  const auto held_out = require_file(folder, cifar_names.back());
  // People keep only the first few batches, but one that is missing before another was lost.
  auto batches = std::span(cifar_names).first(5);
  while (batches.size() > 1 && !find_file(folder, batches.back())) batches = batches.first(batches.size() - 1);
  for (const auto* name : batches) data.view.images += add_cifar(require_file(folder, name), data);
  data.view.held_out = add_cifar(held_out, data);
  return data;
}

[[noreturn]] void refuse_folder(const std::string& folder) {
  std::error_code error;
  if (const fs::directory_iterator opened(folder, error); error)
    throw DataError(fmt::format("{} can't be read as a folder: {}", shown(folder), error.message()));
  const auto names = list_folder(folder, 10000);
  if (contains(names, "cifar-10-batches-py") || contains(names, "data_batch_1"))
    throw DataError(shown(folder) + " holds CIFAR-10's Python pickles; get its binary version");
  const auto* archive =
      first_where(names, [](const std::string& name) { return name.ends_with(".tar.gz") || name.ends_with(".zip"); });
  throw DataError(fmt::format("{} holds neither {} nor {}{}", shown(folder), idx_names.front(), cifar_names.front(),
                              archive != nullptr ? fmt::format("; unpack {} first", shown(*archive)) : ""));
}

}  // namespace

Dataset read_dataset(const std::string& folder) {
  std::vector<std::pair<fs::path, DataKind>> found;
  for (const std::string below : {"", "raw", "MNIST/raw", "FashionMNIST/raw", "cifar-10-batches-bin"}) {
    const auto path = below.empty() ? fs::path(folder) : fs::path(folder) / below;
    const auto is_there = [&](const char* name) { return find_file(path, name).has_value(); };
    if (std::ranges::any_of(idx_names, is_there)) found.emplace_back(path, DataKind::idx);
    if (std::ranges::any_of(cifar_names, is_there)) found.emplace_back(path, DataKind::cifar10);
    if (below.empty() && !found.empty()) break;
  }
  if (found.empty()) refuse_folder(folder);
  if (found.size() > 1) throw DataError(shown(folder) + " holds several data sets; name a folder that has only one");
  const auto& [path, kind] = found.front();
  auto data = kind == DataKind::idx ? read_idx(path) : read_cifar(path);
  data.view.checksum =
      checksum_of(std::as_bytes(std::span(data.pixels)), checksum_of(std::as_bytes(std::span(data.labels))));
  return data;
}

}  // namespace ddpdoctor
