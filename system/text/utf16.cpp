#include "system/text/utf16.h"

#include <iconv.h>

#include <bit>
#include <cstdint>
#include <system_error>
#include <tuple>

namespace ddpdoctor {

Utf16Decoder::Utf16Decoder(bool is_big_endian) : converter_(nullptr, ::iconv_close) {
  auto* const opened = ::iconv_open("UTF-8", is_big_endian ? "UTF-16BE" : "UTF-16LE");
  if (std::bit_cast<std::intptr_t>(opened) == -1) throw std::system_error(errno, std::generic_category(), "UTF-16");
  converter_.reset(opened);
}

std::string Utf16Decoder::decode(std::string_view bytes) {
  pending_ += bytes;
  std::string text(2 * pending_.size(), '\0');
  auto [from, unread, to, room] = std::tuple(pending_.data(), pending_.size(), text.data(), text.size());
  for (; ::iconv(converter_.get(), &from, &unread, &to, &room) != 0 && errno == EILSEQ; from += 2, unread -= 2)
    has_skipped_ = true;
  pending_.erase(0, pending_.size() - unread);
  text.resize(text.size() - room);
  return text;
}

}  // namespace ddpdoctor
