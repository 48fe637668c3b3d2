#include "diagnosis/rates/samples.h"

#include <algorithm>
#include <utility>

namespace ddpdoctor {

Samples::Samples(std::vector<double> values) : values_(std::move(values)) {
  std::erase_if(values_, [](double value) { return value <= 0; });
  std::ranges::sort(values_, std::greater{});
  values_.resize(std::min(values_.size(), std::max(confirmations, 2 * values_.size() / 3)));
}

bool Samples::are_below(const Samples& others, double best) const {
  // What is very slow is often very unsteady too.
  constexpr double most_own_noise = 2.0 / 3;
  const double scatter = std::max(std::min(noise(), most_own_noise), others.noise());
  return are_enough() && others.are_enough() && best < others.lowest() * (1 - scatter);
}

bool Samples::keep_under(const Samples& others, double share_of_bar) const {
  // With steady tests, the bar is sharp.
  constexpr double steady = 0.05;
  const double scatter = std::max(std::min(noise(), 0.5), others.noise());
  return share_of_bar * (scatter < steady ? 1 : 1 + scatter) < 1;
}

double standard_among(std::vector<double> values, double width) {
  if (values.empty()) return 0;
  std::ranges::sort(values, std::greater{});
  for (std::size_t middle = 0;;) {
    const auto end = std::ranges::upper_bound(values, values[middle] * (1 - width), std::greater{});
    const auto next = static_cast<std::size_t>(end - values.begin()) / 2;
    if (next <= middle) return values[middle];
    middle = next;
  }
}

}  // namespace ddpdoctor
