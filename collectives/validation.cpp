#include "collectives/validation.h"

#include <algorithm>
#include <array>

namespace ddpdoctor {
namespace {

constexpr std::size_t period = 1021;  // a prime, so that a misplaced chunk can't line up with the pattern
using Pattern = std::array<float, period>;

Pattern contribution(int rank) {
  Pattern pattern{};
  for (std::size_t i = 0; i < period; ++i) {
    pattern[i] = static_cast<float>((((i * 7) + (static_cast<std::size_t>(rank) * 13)) % period) + 1);
  }
  return pattern;
}

void fill(std::span<float> values, const Pattern& pattern) {
  for (std::size_t start = 0; start < values.size(); start += period) {
    std::copy_n(pattern.begin(), std::min(period, values.size() - start), &values[start]);
  }
}

std::optional<WrongValue> first_wrong(std::span<const float> values, const Pattern& expected) {
  for (std::size_t start = 0; start < values.size(); start += period) {
    const auto block = values.subspan(start, std::min(period, values.size() - start));
    const auto [found, wanted] = std::ranges::mismatch(block, expected);
    if (found != block.end()) {
      return WrongValue{start + static_cast<std::size_t>(found - block.begin()), *found, *wanted};
    }
  }
  return std::nullopt;
}

template <class Collective>
CheckedCollective run_checked(Communicator& group, std::span<float> values, const Pattern& expected, double bus_factor,
                              const Collective& collective) {
  fill(values, contribution(group.rank()));
  std::array<float, 1> barrier{};
  group.allreduce_sum(barrier);  // so that the time is not the slowest rank's filling
  const auto start = Clock::now();
  collective();
  const std::chrono::duration<double> took = Clock::now() - start;
  return {first_wrong(values, expected), Rate{static_cast<double>(values.size_bytes()) * bus_factor / took.count()}};
}

}  // namespace

CheckedCollective checked_broadcast(Communicator& group, std::span<float> values) {
  return run_checked(group, values, contribution(0), 1, [&] { group.broadcast(values, 0); });
}

CheckedCollective checked_allreduce(Communicator& group, std::span<float> values) {
  Pattern sum{};
  for (int rank = 0; rank < group.size(); ++rank) {
    std::ranges::transform(sum, contribution(rank), sum.begin(), std::plus{});
  }
  const double bus_factor = 2.0 * (group.size() - 1) / group.size();
  return run_checked(group, values, sum, bus_factor, [&] { group.allreduce_sum(values); });
}

}  // namespace ddpdoctor
