#include "system/text/saved_text.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <cerrno>

#include <fmt/format.h>

#include "system/fd.h"
#include "system/text/phrases.h"
#include "system/text/utf16.h"
#include "system/usage_error.h"

namespace ddpdoctor {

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
  Utf16Decoder decoder(bytes.front() == '\xFE');
  auto text = decoder.decode(std::string_view(bytes).substr(2));
  if (!decoder.has_decoded_all()) throw refusal("it is damaged UTF-16");
  return text;
}

std::string with_plain_spacing(std::string text) {
  for (const auto& [odd, usual] : {std::pair{"\r\n", "\n"}, {"\r", "\n"}, {"\xC2\xA0", " "}, {"\xEF\xBB\xBF", ""}})
    replace_all(text, odd, usual);
  return text;
}

}  // namespace ddpdoctor
