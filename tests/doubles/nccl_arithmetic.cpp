#include "tests/doubles/nccl_arithmetic.h"

#include <array>
#include <cstdint>
#include <cstring>

namespace ddpdoctor {
namespace {

// Each step is rounded to T. Floats are averaged by scaling each share first, and integers by dividing the sum.
template <class T, class Wide>
std::string reduce_as(const std::vector<std::string>& shares, ncclRedOp_t op) {
  const auto wide = [](T value) { return static_cast<Wide>(value); };
  const auto rounded = [&](Wide value) { return wide(static_cast<T>(value)); };
  constexpr bool is_integer = std::is_integral_v<T>;
  const auto ranks = static_cast<Wide>(shares.size());
  const Wide scale = op == ncclAvg && !is_integer ? rounded(Wide{1} / ranks) : 1;
  std::string result = shares.front();
  for (std::size_t at = 0; at < result.size(); at += sizeof(T)) {
    T total{};
    for (const auto& share : shares) {
      T next{};
      std::memcpy(static_cast<void*>(&next), &share[at], sizeof next);
      next = static_cast<T>(wide(next) * scale);
      const bool is_less = is_integer && std::is_signed_v<T>
                               ? static_cast<std::int64_t>(wide(next)) < static_cast<std::int64_t>(wide(total))
                               : wide(next) < wide(total);
      if (&share == shares.data() || (op == ncclMin && is_less) || (op == ncclMax && !is_less)) {
        total = next;
      } else if (op != ncclMin && op != ncclMax) {
        total = static_cast<T>(op == ncclProd ? wide(total) * wide(next) : wide(total) + wide(next));
      }
    }
    if (op == ncclAvg && is_integer) total = static_cast<T>(wide(total) / ranks);
    std::memcpy(&result[at], static_cast<void*>(&total), sizeof total);
  }
  return result;
}

}  // namespace

std::size_t width_of(ncclDataType_t type) {
  constexpr auto widths = std::to_array<std::size_t>({1, 1, 4, 4, 8, 8, 2, 4, 8, 2});
  return widths.at(type);
}

std::string reduction_of(const std::vector<std::string>& shares, ncclDataType_t type, ncclRedOp_t op) {
  using std::uint64_t;
  constexpr std::array reductions{reduce_as<std::int8_t, uint64_t>,  reduce_as<std::uint8_t, uint64_t>,
                                  reduce_as<std::int32_t, uint64_t>, reduce_as<std::uint32_t, uint64_t>,
                                  reduce_as<std::int64_t, uint64_t>, reduce_as<uint64_t, uint64_t>,
                                  reduce_as<__half, float>,          reduce_as<float, float>,
                                  reduce_as<double, double>,         reduce_as<__nv_bfloat16, float>};
  return reductions.at(type)(shares, op);
}

}  // namespace ddpdoctor
