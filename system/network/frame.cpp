#include "system/network/frame.h"

#include <zlib.h>

namespace ddpdoctor {
namespace {

constexpr std::string_view marker = "FRM1";

}  // namespace

std::uint32_t checksum_of(std::span<const std::byte> bytes, std::uint32_t so_far) {
  return static_cast<std::uint32_t>(crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

std::string big_endian(std::uint32_t number) {
  std::string bytes;
  for (const unsigned shift : {24U, 16U, 8U, 0U}) bytes += static_cast<char>(number >> shift);
  return bytes;
}

std::uint32_t from_big_endian(std::string_view bytes) {
  std::uint32_t number = 0;
  for (const char c : bytes.substr(0, 4)) number = number << 8U | static_cast<unsigned char>(c);
  return number;
}

std::optional<FrameHeader> FrameHeader::parse(std::string_view bytes, std::size_t limit) {
  if (bytes.size() != size || !bytes.starts_with(marker)) return std::nullopt;
  const FrameHeader header{from_big_endian(bytes.substr(4)), from_big_endian(bytes.substr(8))};
  if (header.length > limit) return std::nullopt;
  return header;
}

bool FrameHeader::matches(std::string_view body) const {
  return body.size() == length && checksum_of(std::as_bytes(std::span(body))) == checksum;
}

std::string framed(std::string_view body) {
  return (std::string(marker) + big_endian(static_cast<std::uint32_t>(body.size())) +
          big_endian(checksum_of(std::as_bytes(std::span(body)))))
      .append(body);
}

}  // namespace ddpdoctor
