#include "facts/train/sketch.h"

#include <cmath>
#include <limits>

namespace ddpdoctor {

Sketch Sketch::plus(const Sketch& other, double factor) const {
  if (!is_finite() || !other.is_finite()) return {};
  Sketch sum{sums, norm + other.norm};
  for (std::size_t i = 0; i < parts; ++i) sum.sums[i] += factor * other.sums[i];
  return sum;
}

bool Sketch::is_near(const Sketch& other, double tolerance) const {
  constexpr double flushed_to_zero = 1e-30;  // hardware may drop subnormal numbers
  if (!is_finite() || !other.is_finite()) return false;
  for (std::size_t i = 0; i < parts; ++i) {
    if (std::abs(sums[i] - other.sums[i]) > (tolerance * norm) + flushed_to_zero) return false;
  }
  return true;
}

Sketch Exchange::total_sent() const {
  auto total = Sketch::zero();
  for (const auto& transfer : ranks) total = total.plus(transfer.sent);
  return total;
}

std::vector<int> Exchange::short_changed() const {
  const auto total = total_sent();
  if (!total.is_finite() || total.norm > std::numeric_limits<float>::max() / 2) return {};
  std::vector<int> found;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    if (!total.is_near(ranks[rank].received, tolerance)) found.push_back(static_cast<int>(rank));
  }
  return found;
}

}  // namespace ddpdoctor
