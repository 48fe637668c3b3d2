// What a few timings of one thing show. Anything can slow a test and nothing can speed it up, so the best counts, and
// the rest tell the noise.
#pragma once

#include <cstddef>
#include <vector>

namespace ddpdoctor {

constexpr std::size_t confirmations = 3;
constexpr std::size_t most_attempts = 6;
// What one core can send varies this much with its caches and its clock.
constexpr double least_share_of_a_core = 0.5;

class Samples {
 public:
  Samples() = default;
  explicit Samples(std::vector<double> values);

  bool are_enough() const { return values_.size() >= confirmations; }
  // These are 0 without a value. The slowest third is left out, as long as enough remain.
  double best() const { return values_.empty() ? 0 : values_.front(); }
  double middle() const { return values_.empty() ? 0 : values_[values_.size() / 2]; }
  double lowest() const { return values_.empty() ? 0 : values_.back(); }
  // The share of the best over which they scatter.
  double noise() const { return values_.empty() ? 0 : 1 - (lowest() / best()); }

  // Whether a gap lies between `best` and all of the others, which is wider than either scatters.
  bool are_below(const Samples& others, double best) const;
  // Whether so much of a bar is under it by more than the noise. Without that, it is no error.
  bool keep_under(const Samples& others, double share_of_bar) const;

 private:
  std::vector<double> values_;  // the greatest first
};

// The best that like things show: the median of those within `width` of it. So neither a slow majority nor one lucky
// test sets it. 0 without a value.
double standard_among(std::vector<double> values, double width);

}  // namespace ddpdoctor
