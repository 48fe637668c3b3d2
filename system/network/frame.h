// A frame is a marker, the body's length and its CRC-32 (four bytes each, big-endian), then the body.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ddpdoctor {

// CRC-32.
std::uint32_t checksum_of(std::span<const std::byte> bytes, std::uint32_t so_far = 0);

struct FrameHeader {
  static constexpr std::size_t size = 12;

  std::uint32_t length = 0;
  std::uint32_t checksum = 0;

  // Nothing where the marker is wrong or the body would be longer than `limit`.
  static std::optional<FrameHeader> parse(std::string_view bytes, std::size_t limit);
  bool matches(std::string_view body) const;
};

std::string framed(std::string_view body);

std::string big_endian(std::uint32_t number);
std::uint32_t from_big_endian(std::string_view bytes);

}  // namespace ddpdoctor
