#include "diagnosis/rates/like_parts.h"

namespace ddpdoctor {
namespace {

Rate median_rate(const LinkSurvey& survey) {
  std::vector<Rate> rates;
  for (const auto& test : survey.tests) {
    if (test.result.rate > Rate{}) rates.push_back(test.result.rate);
  }
  if (rates.empty()) return {};
  const auto middle = rates.begin() + (std::ssize(rates) / 2);
  std::ranges::nth_element(rates, middle);
  return *middle;
}

}  // namespace

void judge_like_parts(const std::vector<PartSpeed*>& parts, double baseline, Bars bars) {
  std::vector<double> bests(parts.size());
  std::ranges::transform(parts, bests.begin(), &PartSpeed::rate);
  double usual = standard_among(bests, std::min(bars.warning, Bars{}.warning));
  // It stays the same from one retest to the next.
  auto* exemplar = std::ranges::max(those(parts, [&](const auto* each) { return each->rate >= usual; }), {},
                                    [](const PartSpeed* each) { return each->rates.size(); });
  const Samples of_exemplar(exemplar->rates);
  if (of_exemplar.are_enough()) usual = std::min(usual, of_exemplar.middle());
  const double level = std::max(usual, baseline);
  for (auto* part : parts) {
    const double rate = part->is_busy ? std::max(part->rate, part->unhindered) : part->rate;
    std::tie(part->usual, part->baseline, part->share) = std::tuple(usual, baseline, rate / level);
    if (part->share >= 1 - bars.warning) continue;
    const bool has_betters = rate < usual * (1 - bars.warning);
    const auto reference = has_betters ? of_exemplar : Samples(std::vector(confirmations, level));
    const Samples own(part->rates);
    const auto tests = part->rates.size();
    part->standing = part->is_busy                    ? Standing::busy
                     : own.are_below(reference, rate) ? Standing::confirmed
                     : tests < confirmations          ? Standing::open
                                                      : Standing::noisy;
    const double of_bar = part->share / (1 - bars.error);
    part->is_grave = part->standing == Standing::confirmed ? own.keep_under(reference, of_bar) : of_bar < 1;
    const bool is_settled = !part->is_restless && part->standing == Standing::confirmed;
    if (is_settled || tests >= (part->is_busy ? confirmations : most_attempts)) continue;
    part->is_wanted = true;
    exemplar->is_wanted |= has_betters && exemplar->rates.size() < most_attempts;
  }
}

std::optional<Rate> level_of_other_rails(const LinkSurvey& own, const std::vector<const LinkSurvey*>& like) {
  std::vector<double> medians(like.size());
  std::ranges::transform(like, medians.begin(),
                         [](const LinkSurvey* each) { return median_rate(*each).bytes_per_second; });
  const Rate level{standard_among(medians, Bars{}.warning)};
  return median_rate(own) < level * (1 - Bars{}.error) ? std::optional(level) : std::nullopt;
}

}  // namespace ddpdoctor
