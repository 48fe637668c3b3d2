#include "logs/input/unpacking.h"

#include <memory>

#include <archive.h>
#include <archive_entry.h>
#define ZLIB_CONST
#include <zlib.h>

#include "logs/input/find_logs.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// libarchive checks no gzip file's sum, and drops the last 64 KiB before a cut, which is where a killed job's error is.
class GzipSource : public ByteSource {
 public:
  explicit GzipSource(ByteSource& packed) : packed_(packed) {
    if (::inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  GzipSource(const GzipSource&) = delete;
  GzipSource& operator=(const GzipSource&) = delete;
  ~GzipSource() override { ::inflateEnd(&stream_); }

  std::string damage() const override { return packed_.damage().empty() ? damage_ : packed_.damage(); }

  std::size_t read(char* into, std::size_t room) override {
    stream_.next_out = reinterpret_cast<Bytef*>(into);
    stream_.avail_out = static_cast<uInt>(room);
    while (stream_.avail_out > 0 && !is_done_) inflate_some();
    return room - stream_.avail_out;
  }

 private:
  void inflate_some() {
    if (input_.empty()) input_ = packed_.next();
    if (is_between_members_ && (input_.empty() || input_.front() != '\x1f')) {
      is_done_ = true;
      // Zeros only pad it.
      if (input_.find_first_not_of(std::string_view("\0\n", 2)) != std::string_view::npos)
        damage_ = "something else follows its gzip data";
      return;
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(input_.size());
    const int result = ::inflate(&stream_, Z_NO_FLUSH);
    input_.remove_prefix(input_.size() - stream_.avail_in);
    is_between_members_ = result == Z_STREAM_END;
    if (is_between_members_) ::inflateReset(&stream_);
    is_done_ = result != Z_OK && !is_between_members_;
    if (is_done_) damage_ = result == Z_BUF_ERROR ? "its gzip data is cut short" : "its gzip data is damaged";
  }

  ByteSource& packed_;
  std::string_view input_;
  std::string damage_;
  bool is_between_members_ = false;
  bool is_done_ = false;
  z_stream stream_{};
};

enum class Packing : std::uint8_t { none, gzip, compressed, archive };

Packing packing_of(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::size_t tar_magic_at = 257;
  if (start.starts_with("\x1f\x8b")) return Packing::gzip;
  if (start.starts_with("PK\x03\x04") ||
      start.substr(std::min(start.size(), tar_magic_at - 1)).starts_with("\0ustar"sv))
    return Packing::archive;
  constexpr std::array zstd_xz_lz4_and_compress{"\x28\xB5\x2F\xFD"sv, "\x50\x2A\x4D\x18"sv, "\3757zXZ"sv,
                                                "\x5D\0\0"sv,         "\x04\x22\x4D\x18"sv, "\x1f\x9d"sv};
  const bool is_bzip2 = start.starts_with("BZh") && start.find("1AY&SY") == 4;
  return is_bzip2 || std::ranges::any_of(zstd_xz_lz4_and_compress, [&](auto magic) { return start.starts_with(magic); })
             ? Packing::compressed
             : Packing::none;
}

// One layer only, since libarchive would take a log that starts with zeros for an empty tar file.
class Archive {
 public:
  Archive(ByteSource& packed, Packing packing) : packed_(packed), archive_(::archive_read_new(), ::archive_read_free) {
    if (!archive_) throw std::bad_alloc();
    const auto for_archives = {::archive_read_support_format_tar, ::archive_read_support_format_zip_streamable};
    const auto for_one_file = {::archive_read_support_format_raw,      ::archive_read_support_filter_bzip2,
                               ::archive_read_support_filter_compress, ::archive_read_support_filter_lz4,
                               ::archive_read_support_filter_lzma,     ::archive_read_support_filter_xz,
                               ::archive_read_support_filter_zstd};
    for (const auto support : packing == Packing::archive ? for_archives : for_one_file) support(archive_.get());
    const auto feed = [](archive*, void* self, const void** piece) {
      const auto bytes = static_cast<Archive*>(self)->packed_.next();
      static_cast<Archive*>(self)->fed_ += std::ssize(bytes);
      *piece = bytes.data();
      return std::ssize(bytes);
    };
    note(::archive_read_open(archive_.get(), this, nullptr, feed, nullptr));
  }

  // Null at the end.
  archive_entry* next_member() {
    archive_entry* entry = nullptr;
    return damage_.empty() && note(::archive_read_next_header(archive_.get(), &entry)) != ARCHIVE_EOF && damage_.empty()
               ? entry
               : nullptr;
  }

  std::size_t read(char* into, std::size_t room) {
    const auto got = damage_.empty() ? ::archive_read_data(archive_.get(), into, room) : 0;
    if (got < 0) note(ARCHIVE_FATAL);
    return static_cast<std::size_t>(std::max<la_ssize_t>(got, 0));
  }

  bool has_bytes_left() { return ::archive_filter_bytes(archive_.get(), -1) < fed_ || !packed_.peek().empty(); }
  std::string damage() const { return packed_.damage().empty() ? damage_ : packed_.damage(); }

 private:
  int note(int result) {
    if (result >= ARCHIVE_WARN && result != ARCHIVE_RETRY) return result;
    const char* words = ::archive_error_string(archive_.get());
    damage_ = "it can't be unpacked" + (words != nullptr ? " (" + std::string(trim(words)) + ")" : "");
    return result;
  }

  ByteSource& packed_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  std::int64_t fed_ = 0;
  std::string damage_;
};

class MemberSource : public ByteSource {
 public:
  explicit MemberSource(Archive& archive) : archive_(archive) {}
  std::string damage() const override { return damage_; }

  std::size_t read(char* into, std::size_t room) override {
    const auto got = archive_.read(into, room);
    if (got == 0) damage_ = archive_.damage();
    return got;
  }

 private:
  Archive& archive_;
  std::string damage_;
};

void unpack_layers(const InputFile& file, const Unpacking& how, int layers_left);

void unpack_members(const InputFile& file, const Unpacking& how, int layers_left) {
  Archive archive(file.bytes, Packing::archive);
  while (auto* entry = archive.next_member()) {
    const char* path = ::archive_entry_pathname(entry);
    const auto name = file.name + (file.name.ends_with(':') ? "" : "/") + (path != nullptr ? path : "?");
    if (::archive_entry_filetype(entry) == AE_IFDIR || ::archive_entry_hardlink(entry) != nullptr || !how.wants(name))
      continue;
    MemberSource member(archive);
    if (::archive_entry_filetype(entry) == AE_IFREG) {
      unpack_layers({name, member, {::archive_entry_mtime(entry), ::archive_entry_mtime_nsec(entry)}}, how,
                    layers_left);
    } else {
      how.on_miss(name, "it is a link or a device, whose content is not in the archive");
    }
  }
  // A compression's own sum comes after the archive's end.
  while (archive.damage().empty() && !file.bytes.next().empty()) {
  }
  if (!archive.damage().empty()) how.on_miss(file.name, archive.damage());
}

void unpack_layers(const InputFile& file, const Unpacking& how, int layers_left) {
  const auto packing = packing_of(file.bytes.peek());
  // A checkpoint is a zip file too.
  if (packing == Packing::none || (packing == Packing::archive && is_named_as_data(file.name)))
    return how.on_file(file);
  if (layers_left == 0) return how.on_miss(file.name, "it is nested in too many layers of archives or compression");
  if (packing == Packing::archive) return unpack_members(file, how, layers_left - 1);
  if (packing == Packing::gzip) {
    GzipSource unpacked(file.bytes);
    return unpack_layers({file.name, unpacked, file.written}, how, layers_left - 1);
  }
  Archive archive(file.bytes, packing);
  if (archive.next_member() == nullptr) return how.on_miss(file.name, archive.damage());
  MemberSource unpacked(archive);
  unpack_layers({file.name, unpacked, file.written}, how, layers_left - 1);
  if (archive.damage().empty() && unpacked.peek().empty() && archive.has_bytes_left())
    how.on_miss(file.name, "something else follows its packed data");
}

}  // namespace

void unpack(const InputFile& file, const Unpacking& how) {
  constexpr int most_layers = 6;
  unpack_layers(file, how, most_layers);
}

}  // namespace ddpdoctor
