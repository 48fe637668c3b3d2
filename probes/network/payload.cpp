#include "probes/network/payload.h"

#include <algorithm>
#include <cstring>

namespace ddpdoctor {

std::string_view payload(std::uint32_t size) {
  static const std::string sequence = [] {
    std::string bytes(payload_size, '\0');
    std::uint64_t state = 1;
    for (char& byte : bytes) {
      state = (state * 6364136223846793005U) + 1442695040888963407U;
      byte = static_cast<char>(state >> 56U);
    }
    return bytes;
  }();
  return std::string_view(sequence).substr(0, size);
}

void read_payload(Stream& stream, std::uint32_t size, std::optional<std::uint32_t>& first_bad_byte, Stream::Done done) {
  first_bad_byte.reset();
  const auto offset = std::make_shared<std::size_t>(0);
  const auto compare = [offset, size, &first_bad_byte](std::string_view piece) {
    const auto expected = payload(size).substr(*offset, piece.size());
    if (!first_bad_byte && piece != expected) {
      const auto within = static_cast<std::size_t>(std::ranges::mismatch(piece, expected).in1 - piece.begin());
      first_bad_byte = static_cast<std::uint32_t>(*offset + within);
    }
    *offset += piece.size();
  };
  stream.read(size, compare, std::move(done));
}

}  // namespace ddpdoctor
