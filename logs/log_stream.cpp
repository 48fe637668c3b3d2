#include "logs/log_stream.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <utility>
#include <vector>

#define ZLIB_CONST
#include <zlib.h>

#include "system/phrases.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t piece_size = 128 << 10;
constexpr std::size_t sample_size = 4096;

// Each stage's next() gives a piece that lasts until the next call, and an empty one at the end.
class RawBytes {
 public:
  RawBytes(int fd, Duration patience, StreamEnd& end) : fd_(fd), patience_(patience), end_(end) {}

  // The first is long enough to tell the format by, unless it is all.
  std::string_view next() {
    const auto least = std::exchange(is_first_, false) ? sample_size : 1;
    std::size_t size = 0;
    while (size < least && !has_ended_) {
      pollfd wanted{.fd = fd_, .events = POLLIN};
      const bool is_silent = ::poll(&wanted, 1, static_cast<int>(patience_.count())) == 0;
      const auto got = is_silent ? 0 : ::read(fd_, &buffer_[size], buffer_.size() - size);
      if (got < 0 && (errno == EAGAIN || errno == EINTR)) continue;
      if (is_silent) end_.damage = "nothing came for " + duration_text(patience_) + " (--timeout)";
      if (got < 0) end_.damage = error_text(errno);
      has_ended_ = got <= 0;
      size += has_ended_ ? 0 : static_cast<std::size_t>(got);
    }
    return {buffer_.data(), size};
  }

 private:
  int fd_;
  Duration patience_;
  StreamEnd& end_;
  std::vector<char> buffer_ = std::vector<char>(piece_size);
  bool is_first_ = true;
  bool has_ended_ = false;
};

class Unpacked {
 public:
  Unpacked(RawBytes& raw, StreamEnd& end)
      : raw_(raw), end_(end), input_(raw.next()), is_gzip_(input_.starts_with("\x1f\x8b")) {
    if (!is_gzip_) return;
    buffer_.resize(piece_size);
    if (::inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  Unpacked(const Unpacked&) = delete;
  Unpacked& operator=(const Unpacked&) = delete;
  ~Unpacked() {
    if (is_gzip_) ::inflateEnd(&stream_);
  }

  std::string_view next() {
    if (!is_gzip_) return input_.empty() ? raw_.next() : std::exchange(input_, {});
    stream_.next_out = reinterpret_cast<Bytef*>(buffer_.data());
    stream_.avail_out = piece_size;
    while (stream_.avail_out > 0 && !has_ended_) inflate_some();
    return {buffer_.data(), piece_size - stream_.avail_out};
  }

 private:
  void inflate_some() {
    if (input_.empty()) input_ = raw_.next();
    if (is_between_members_ && (input_.empty() || input_.front() != '\x1f')) {
      has_ended_ = true;
      return;
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(input_.size());
    const int result = ::inflate(&stream_, Z_NO_FLUSH);
    input_.remove_prefix(input_.size() - stream_.avail_in);
    is_between_members_ = result == Z_STREAM_END;
    if (is_between_members_) ::inflateReset(&stream_);
    has_ended_ = result != Z_OK && !is_between_members_;
    if (has_ended_ && end_.damage.empty())
      end_.damage = result == Z_BUF_ERROR ? "its gzip data is cut short" : "its gzip data is damaged";
  }

  RawBytes& raw_;
  StreamEnd& end_;
  std::string_view input_;
  bool is_gzip_;
  bool is_between_members_ = false;
  bool has_ended_ = false;
  z_stream stream_{};
  std::vector<char> buffer_;
};

// Half of a pair becomes a character of its own, which no rule looks for.
class Utf16 {
 public:
  static std::optional<Utf16> of(std::string_view start) {
    const auto has_zeros_at = [&](std::size_t side) {
      constexpr std::size_t enough = 16;
      std::size_t i = 0;
      while (i + 1 < start.size() && i < enough && start[i + side] == 0 && start[i + 1 - side] >= '\t') i += 2;
      return i == enough;
    };
    if (start.starts_with("\xFF\xFE") || has_zeros_at(1)) return Utf16(false);
    if (start.starts_with("\xFE\xFF") || has_zeros_at(0)) return Utf16(true);
    return std::nullopt;
  }

  std::string_view convert(std::string_view bytes) {
    text_.clear();
    for (const char byte : bytes) {
      const unsigned value = static_cast<unsigned char>(byte);
      has_half_ = !has_half_;
      if (!has_half_) add(is_big_endian_ ? (half_ << 8U) | value : (value << 8U) | half_);
      half_ = value;
    }
    return text_;
  }

 private:
  explicit Utf16(bool is_big_endian) : is_big_endian_(is_big_endian) {}

  void add(unsigned unit) {
    if (unit >= 0x800) text_ += static_cast<char>(0xE0U | (unit >> 12U));
    if (unit >= 0x80) text_ += static_cast<char>(unit >= 0x800 ? 0x80U | ((unit >> 6U) & 0x3FU) : 0xC0U | (unit >> 6U));
    text_ += static_cast<char>(unit >= 0x80 ? 0x80U | (unit & 0x3FU) : unit);
  }

  bool is_big_endian_;
  bool has_half_ = false;
  unsigned half_ = 0;
  std::string text_;
};

std::string why_no_text(std::string_view start, bool is_device) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> archives{{{"\x28\xB5\x2F\xFD", "zstdcat"},
                                                                                   {"\xFD"
                                                                                    "7zXZ",
                                                                                    "xzcat"},
                                                                                   {"BZh91AY", "bzcat"},
                                                                                   {"PK\x03\x04", "unzip -p"}}};
  for (const auto& [magic, tool] : archives) {
    if (start.starts_with(magic)) return "it is packed, and not by gzip; pipe it through " + std::string(tool);
  }
  // A log that was truncated under its writer starts with zeros.
  start = start.substr(0, sample_size);
  const auto is_control = [](char c) {
    return c > 0 && c < ' ' && std::string_view("\a\b\t\n\f\r\x1b").find(c) == std::string_view::npos;
  };
  const auto controls = static_cast<std::size_t>(std::ranges::count_if(start, is_control));
  const bool is_binary = (controls >= 4 && controls > start.size() / 32) ||
                         start.starts_with(
                             "\x7f"
                             "ELF") ||
                         (is_device && start.starts_with('\0'));
  return is_binary ? "it is binary, not a log" : "";
}

}  // namespace

StreamEnd read_log_stream(int fd, Duration patience, const std::function<void(std::string_view)>& on_text) {
  StreamEnd end;
  struct stat status{};
  ::fstat(fd, &status);
  RawBytes raw(fd, patience, end);
  Unpacked unpacked(raw, end);
  auto bytes = unpacked.next();
  auto utf16 = Utf16::of(bytes);
  bool is_blank = true;
  for (bool is_first = true; !bytes.empty(); bytes = unpacked.next(), is_first = false) {
    const auto text = utf16 ? utf16->convert(bytes) : bytes;
    if (is_first) end.refusal = why_no_text(text, S_ISCHR(status.st_mode));
    if (!end.refusal.empty()) return end;
    is_blank =
        is_blank && text.find_first_not_of(std::string_view(" \t\r\n\xEF\xBB\xBF\0", 8)) == std::string_view::npos;
    on_text(text);
  }
  if (is_blank) end.refusal = end.damage.empty() ? "it is empty" : end.damage;
  return end;
}

}  // namespace ddpdoctor
