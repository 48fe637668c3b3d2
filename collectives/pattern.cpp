#include "collectives/pattern.h"

#include <cmath>
#include <cstring>
#include <limits>

#include <fmt/format.h>

#include "collectives/elements.h"

namespace ddpdoctor {
namespace {

std::uint64_t scrambled(std::uint64_t number) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  for (int round = 0; round < 3; ++round) number = ((number ^ (number >> 29U)) + 1) * golden_ratio;
  return number ^ (number >> 32U);
}

// The type holds every whole number from 0 to this.
template <class T>
constexpr std::uint64_t exact_limit() {
  if constexpr (sizeof(T) == 1) return std::numeric_limits<T>::max();
  return std::is_same_v<T, BFloat16> ? 1U << 8U : std::is_same_v<T, Half> ? 1U << 11U : 1U << 24U;
}

template <class T>
class Values {
 public:
  using Exact = std::conditional_t<std::is_integral_v<T>, T, double>;

  // Data that is only moved needs no care, like that of a maximum over one rank.
  Values(const Operation& operation, int ranks, std::uint32_t salt)
      : op_(reduces(operation.collective) ? operation.op : ReduceOp::max),
        ranks_(reduces(operation.collective) ? static_cast<std::uint64_t>(ranks) : 1),
        salt_(salt) {}

  // Where many ranks would overflow a type or drown each other, they take turns, and the rest give a neutral value.
  Exact of(std::uint64_t rank, std::size_t position) const {
    const auto noise = scrambled((salt_ << 32U) + (rank * Pattern::period) + position);
    const auto has_turn = [&](std::uint64_t at_once) {
      return (rank + position) % ((ranks_ + at_once - 1) / at_once) == 0;
    };
    constexpr auto limit = exact_limit<T>();
    if (op_ == ReduceOp::min || op_ == ReduceOp::max) {
      // The rank whose turn it is lies on one side of the middle, and all others on the other.
      constexpr std::uint64_t reach = std::is_integral_v<T> ? integer_reach : limit;
      constexpr auto middle = static_cast<Exact>(std::is_unsigned_v<T> ? reach : 0);
      const auto distance = static_cast<Exact>(1 + (noise % reach));
      return static_cast<Exact>(has_turn(1) == (op_ == ReduceOp::max) ? middle + distance : middle - distance);
    }
    if constexpr (std::is_integral_v<T>) {
      // Wrapping around is exact. Odd factors keep a product from wearing down to zero.
      if (op_ != ReduceOp::avg) return static_cast<T>(op_ == ReduceOp::prod ? noise | 1U : noise);
    } else if (op_ == ReduceOp::prod) {
      return (has_turn(4) ? static_cast<double>(1 + (noise % 4)) : 1) * (noise >> 63U == 0 ? 1 : -1);
    }
    const auto at_once = std::min(ranks_, limit / 8);
    return static_cast<Exact>(has_turn(at_once) ? 1 + (noise % (limit / at_once)) : 0);
  }

  Exact reduced(std::size_t position) const {
    auto result = of(0, position);
    for (std::uint64_t rank = 1; rank < ranks_; ++rank) result = with(result, of(rank, position));
    using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
    return op_ == ReduceOp::avg ? static_cast<Exact>(static_cast<Wide>(result) / static_cast<Wide>(ranks_)) : result;
  }

 private:
  static constexpr std::uint64_t integer_reach = (std::uint64_t{1} << ((8 * sizeof(T)) - 1)) - 1;

  Exact with(Exact a, Exact b) const {
    if (op_ == ReduceOp::min || op_ == ReduceOp::max) return op_ == ReduceOp::min ? std::min(a, b) : std::max(a, b);
    using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
    return static_cast<Exact>(op_ == ReduceOp::prod ? static_cast<Wide>(a) * static_cast<Wide>(b)
                                                    : static_cast<Wide>(a) + static_cast<Wide>(b));
  }

  ReduceOp op_;
  std::uint64_t ranks_;
  std::uint64_t salt_;
};

template <class T, class ValueAt>
std::vector<std::byte> one_period_of(const ValueAt& value_at) {
  std::vector<std::byte> bytes(Pattern::period * sizeof(T));
  for (std::size_t i = 0; i < Pattern::period; ++i) {
    T element{};
    if constexpr (is_small_float<T>) {
      element = T::from(static_cast<float>(value_at(i)));
    } else {
      element = static_cast<T>(value_at(i));
    }
    std::memcpy(&bytes[i * sizeof element], &element, sizeof element);
  }
  return bytes;
}

template <class Visit>
auto with_value_at(DataType type, const std::byte* bytes, const Visit& visit) {
  return with_element_type(type, [&]<class T>(T value) {
    std::memcpy(&value, bytes, sizeof value);
    if constexpr (is_small_float<T>) {
      return visit(value.widened());
    } else {
      return visit(+value);
    }
  });
}

std::string value_text(DataType type, const std::byte* bytes) {
  return with_value_at(type, bytes, [](auto value) { return fmt::format("{}", value); });
}

}  // namespace

Pattern Pattern::of_rank(const Operation& operation, int rank, int ranks, std::uint32_t salt) {
  return with_element_type(operation.type, [&]<class T>(T /*example*/) {
    const Values<T> values(operation, ranks, salt);
    return Pattern(operation.type,
                   one_period_of<T>([&](std::size_t i) { return values.of(static_cast<std::uint64_t>(rank), i); }));
  });
}

Pattern Pattern::reduced(const Operation& operation, int ranks, std::uint32_t salt) {
  return with_element_type(operation.type, [&]<class T>(T /*example*/) {
    const Values<T> values(operation, ranks, salt);
    return Pattern(operation.type, one_period_of<T>([&](std::size_t i) { return values.reduced(i); }));
  });
}

void Pattern::allow_for_scaling(int ranks) {
  if (std::has_single_bit(static_cast<unsigned>(ranks))) return;  // then the scaling is exact
  tolerance_ = with_element_type(type_, [&]<class T>(T /*example*/) {
    if constexpr (std::is_integral_v<T>) return 0.0;
    const int digits = std::is_same_v<T, BFloat16> ? 8 : std::is_same_v<T, Half> ? 11 : std::numeric_limits<T>::digits;
    // One rounding for the factor, one for the product, one for the expected value, and one for each addition.
    const auto addends = std::min(static_cast<std::uint64_t>(ranks), exact_limit<T>() / 8);
    return std::ldexp(static_cast<double>(addends + 3), -digits);
  });
}

bool Pattern::matches(const std::byte* found, const std::byte* expected) const {
  if (std::memcmp(found, expected, element_size(type_)) == 0) return true;
  if (tolerance_ == 0) return false;
  const auto value_at = [&](const std::byte* bytes) {
    return with_value_at(type_, bytes, [](auto value) { return static_cast<double>(value); });
  };
  return std::abs(value_at(found) - value_at(expected)) <= tolerance_ * std::abs(value_at(expected));
}

std::span<const std::byte> Pattern::tile(const Buffer& buffer, const Stretch& stretch) const {
  const auto width = element_size(type_);
  const auto one_period = period * width;
  const auto periods = (std::min(buffer.best_piece(), stretch.count * width) / one_period) + 1;
  while (periods_.size() < (periods + 1) * one_period) {
    periods_.resize(periods_.size() + one_period);
    std::memcpy(&periods_[periods_.size() - one_period], periods_.data(), one_period);
  }
  return std::span(periods_).subspan(stretch.position % period * width, periods * one_period);
}

void Pattern::fill(Buffer& buffer, const Stretch& stretch) const {
  const auto source = tile(buffer, stretch);
  const auto length = stretch.count * element_size(type_);
  for (std::size_t done = 0; done < length; done += source.size()) {
    buffer.store(stretch.offset + done, source.first(std::min(source.size(), length - done)));
  }
}

Wrongs Pattern::check(Buffer& buffer, const Stretch& stretch) const {
  const auto expected = tile(buffer, stretch);
  const auto width = element_size(type_);
  const auto length = stretch.count * width;
  Wrongs wrong;
  for (std::size_t done = 0; done < length; done += expected.size()) {
    const auto found = buffer.load(stretch.offset + done, std::min(expected.size(), length - done));
    if (std::memcmp(found.data(), expected.data(), found.size()) == 0) continue;
    for (std::size_t i = 0; i < found.size(); i += width) {
      if (matches(&found[i], &expected[i]) || wrong.count++ > 0) continue;
      wrong.first = {.element = (done + i) / width,
                     .found = value_text(type_, &found[i]),
                     .expected = value_text(type_, &expected[i])};
    }
  }
  return wrong;
}

}  // namespace ddpdoctor
