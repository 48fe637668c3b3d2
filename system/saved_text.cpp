#include "system/saved_text.h"

#include <fcntl.h>
#include <iconv.h>
#include <poll.h>

#include <array>
#include <bit>
#include <cerrno>
#include <optional>

#include <fmt/format.h>

#include "system/fd.h"
#include "system/phrases.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

std::optional<std::string> from_utf16(std::string bytes) {
  auto* const converter = ::iconv_open("UTF-8", "UTF-16");
  if (std::bit_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  auto unread = bytes.size();
  auto room = text.size();
  ::iconv(converter, &from, &unread, &to, &room);
  ::iconv_close(converter);
  text.resize(text.size() - room);
  return unread == 0 ? std::optional(text) : std::nullopt;
}

}  // namespace

std::string read_saved_text(std::string_view flag, const std::string& path, Bytes limit, Instant deadline) {
  const auto refusal = [&](std::string_view why) {
    return UsageError(fmt::format("{} {}: {}", flag, shown(path), why));
  };
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw refusal(error_text(errno));
  std::string bytes;
  std::array<char, 1 << 16> piece{};
  for (ssize_t got = -1; got != 0;) {
    pollfd wanted{.fd = file.get(), .events = POLLIN};
    const auto left = -since(deadline);
    if (left <= 0ms || ::poll(&wanted, 1, static_cast<int>(left.count())) == 0) throw refusal("it did not end in time");
    got = ::read(file.get(), piece.data(), piece.size());
    if (got < 0 && errno != EAGAIN && errno != EINTR) throw refusal(error_text(errno));
    if (got > 0) bytes.append(piece.data(), static_cast<std::size_t>(got));
    if (bytes.size() > limit) throw refusal("it is larger than " + bytes_text(limit));
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) return bytes.substr(3);
  if (!bytes.starts_with("\xFF\xFE") && !bytes.starts_with("\xFE\xFF")) return bytes;
  auto text = from_utf16(std::move(bytes));
  if (!text) throw refusal("it is damaged UTF-16");
  return std::move(*text);
}

}  // namespace ddpdoctor
