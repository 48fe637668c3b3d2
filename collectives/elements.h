// The C++ type behind each DataType. Conversions have no branches, so that loops over them are vectorised.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "facts/ranks/collective.h"

namespace ddpdoctor {

// IEEE 754 binary16. Both small types round to nearest, ties to even.
struct Half {
  std::uint16_t bits;

  static Half from(float value) {
    constexpr std::uint32_t bias_gap = (127 - 15) << 23U;
    const auto raw = std::bit_cast<std::uint32_t>(value);
    const auto magnitude = raw & 0x7fffffffU;
    const auto normal = (magnitude - bias_gap + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
    // The last place of 0.5 is worth the least subnormal, so this addition does the rounding.
    const auto subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
    const auto finite = magnitude < std::bit_cast<std::uint32_t>(0x1p-14F) ? subnormal : normal;
    const auto beyond = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    const auto unsigned_bits = magnitude < std::bit_cast<std::uint32_t>(0x1p16F) ? finite : beyond;
    return {static_cast<std::uint16_t>(unsigned_bits | ((raw >> 16U) & 0x8000U))};
  }

  float widened() const {
    const std::uint32_t magnitude = bits & 0x7fffU;
    const auto scaled = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude << 13U) * 0x1p112F);
    return std::bit_cast<float>(scaled | (magnitude >= 0x7c00U ? 0x7f800000U : 0U) | ((bits & 0x8000U) << 16U));
  }
};

// The upper half of a float.
struct BFloat16 {
  std::uint16_t bits;

  // A float's bits, with the upper half rounded.
  static std::uint32_t rounded(std::uint32_t raw) { return raw + 0x7fffU + ((raw >> 16U) & 1U); }

  static BFloat16 from(float value) {
    const auto raw = std::bit_cast<std::uint32_t>(value);

    const bool is_nan = static_cast<std::int32_t>(raw & 0x7fffffffU) > 0x7f800000;
    return {static_cast<std::uint16_t>((is_nan ? 0x7fc00000U : rounded(raw)) >> 16U)};
  }

  float widened() const { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }
};

template <class T>
constexpr bool is_small_float = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

// Calls `visit` with a value of the type.
template <class Visit>
auto with_element_type(DataType type, const Visit& visit) {
  switch (type) {
    case DataType::int8:
      return visit(std::int8_t{});
    case DataType::uint8:
      return visit(std::uint8_t{});
    case DataType::int32:
      return visit(std::int32_t{});
    case DataType::uint32:
      return visit(std::uint32_t{});
    case DataType::int64:
      return visit(std::int64_t{});
    case DataType::uint64:
      return visit(std::uint64_t{});
    case DataType::half:
      return visit(Half{});
    case DataType::bfloat16:
      return visit(BFloat16{});
    case DataType::float32:
      return visit(float{});
    case DataType::float64:
      break;
  }
  return visit(double{});
}

}  // namespace ddpdoctor
