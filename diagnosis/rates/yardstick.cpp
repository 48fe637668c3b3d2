#include "diagnosis/rates/yardstick.h"

#include <cmath>

namespace ddpdoctor {
namespace {

Rate standard_of(const Ways& ways, double width) {
  std::vector<double> bests;
  for (const auto& [side, own] : sides_of(ways))
    bests.push_back(std::ranges::max(own, {}, &Way::in_survey)->in_survey.bytes_per_second);
  return {standard_among(std::move(bests), width)};
}

// The nodes of these ways, if they are so few or so apart that they may owe their speed to sharing machines.
Positions clique_of(const Ways& fast, std::size_t nodes) {
  std::vector<Edge> edges;
  for (const auto* way : fast) edges.push_back(way->edge);
  const auto sets = joined_by(edges);
  Positions all;
  for (const auto& set : sets) append(all, set);
  std::ranges::sort(all);
  const bool are_pairs = all.size() == 2 * sets.size();
  return all.size() < nodes && (are_pairs || 2 * all.size() <= nodes) ? all : Positions{};
}

}  // namespace

Yardstick::Yardstick(LinkStudy& study, Ways& ways, const Positions& nodes) : study_(study) {
  constexpr int most_cliques = 3;
  const double width = std::min(study.setting.bars.warning, Bars{}.warning);
  for (int cliques = 0;; ++cliques) {
    standard_ = standard_of(ways, width);
    exemplars_ = those(ways, [&](const Way* way) { return way->in_survey >= standard_ * (1 - width); });
    const auto clique = clique_of(exemplars_, nodes.size());
    const bool is_expected = study.setting.baseline >= standard_ * (1 - width);
    if (clique.empty() || is_expected) break;
    const auto reach = cliques < most_cliques ? reach_of(clique, ways, nodes) : Reach::unknown;
    is_doubtful_ = reach == Reach::unknown;
    if (reach != Reach::narrow) break;
    study.outcome.neighbours.insert(clique.begin(), clique.end());
    std::erase_if(ways, [&](const Way* way) { return way->in_survey >= standard_ * (1 - width); });
  }
  std::erase_if(exemplars_, [&](const Way* way) { return way->in_survey < able(); });
  reference_ = samples_of(exemplars_);
  references_tried_ = alone_among(tests_of(exemplars_)).size();
  // What the survey showed may have been luck.
  if (reference_.are_enough()) standard_ = std::min(standard_, Rate{reference_.middle()});
}

// A node that is really faster than the rest can feed two of them at once, and they can't.
Yardstick::Reach Yardstick::reach_of(const Positions& fast, const Ways& ways, const Positions& nodes) {
  auto rest = those(nodes, [&](Position node) { return !std::ranges::binary_search(fast, node); });
  std::map<Position, Rate> bests;
  for (const auto* way : ways) {
    for (const auto node : {way->edge.from, way->edge.to}) bests[node] = std::max(bests[node], way->in_survey);
  }
  if (rest.size() < 2 || !study_.setting.can_fan) {
    return std::ranges::all_of(fast, [&](Position node) { return study_.setting.ends[node].is_bare_metal; })
               ? Reach::wide
               : Reach::unknown;
  }
  std::ranges::stable_sort(rest, std::greater{}, [&](Position node) { return bests[node]; });
  const auto one = bests[rest[0]].bytes_per_second;
  const Rate midway{std::sqrt(one * std::min(standard_.bytes_per_second, one + bests[rest[1]].bytes_per_second))};
  const auto own = fan_rate(exemplars_.front()->edge.from, rest[0], rest[1]);
  if (!own) return Reach::unknown;
  if (*own < midway) return Reach::narrow;
  const auto theirs = fan_rate(rest[0], rest[1], rest.size() > 2 ? rest[2] : fast.back());
  return !theirs ? Reach::unknown : *theirs < midway ? Reach::wide : Reach::narrow;
}

// The median of three tries, since streams that overlap only in part add up to too much. Nothing until they are made.
std::optional<Rate> Yardstick::fan_rate(Position from, Position one, Position other) {
  std::map<int, std::vector<Rate>> rounds;
  for (const auto& test : study_.survey.tests) {
    if (test.purpose == LinkPurpose::fan && test.from == from && (test.to == one || test.to == other))
      rounds[test.round].push_back(test.result.rate);
  }
  std::vector<Rate> totals;
  for (const auto& [round, rates] : rounds) {
    if (rates.size() == 2) totals.push_back(rates[0] + rates[1]);
  }
  std::ranges::sort(totals);
  if (totals.size() >= confirmations) return totals[totals.size() / 2];
  study_.wishes.together({{from, one}, {from, other}}, LinkPurpose::fan);
  return std::nullopt;
}

Rate Yardstick::bar(double shortfall) const {
  const auto& setting = study_.setting;
  return std::max(std::max(standard_, setting.baseline.value_or(Rate{})) * (1 - shortfall),
                  setting.least.value_or(Rate{}));
}

Rate Yardstick::able() const {
  const auto [warning, error] = study_.setting.bars;
  if (standard_ >= enough()) return enough();
  return std::max(standard_ * (1 - warning), standard_ >= bar(error) ? bar(error) : Rate{});
}

bool Yardstick::outran_a_core(const Way& way) const {
  return std::ranges::any_of(way.tests, [enough = bar(1 - least_share_of_a_core)](const LinkTest* test) {
    return test->result.was_cpu_bound && test->result.rate >= enough;
  });
}

Samples Yardstick::samples_of(const Ways& ways) const {
  std::vector<double> rates;
  for (const auto* test : alone_among(tests_of(ways))) {
    if (!study_.was_starved(*test)) rates.push_back(test->result.rate.bytes_per_second);
  }
  return Samples(std::move(rates));
}

std::optional<LinkSuspect> Yardstick::weigh(LinkSuspect suspect, const Ways& ways) {
  return weigh(std::move(suspect), ways, least_retested(ways).edge, alone_among(tests_of(ways)).size());
}

std::optional<LinkSuspect> Yardstick::weigh(LinkSuspect suspect, const Ways& ways, Edge next, std::size_t attempts) {
  const auto& setting = study_.setting;
  suspect.fault = LinkFault::slow;
  if (const auto alone = alone_among(tests_of(ways)); !ways.empty())
    suspect.tests = alone.empty() ? tests_of(ways) : alone;
  suspect.rate = std::max(suspect.rate, best_rate(ways));
  std::tie(suspect.level, suspect.measuring) =
      suspect.rate < setting.least   ? std::pair(*setting.least, Measuring::least)
      : setting.baseline > standard_ ? std::pair(*setting.baseline, Measuring::baseline)
                                     : std::pair(standard_, Measuring::peers);
  auto traffic = ways.empty() ? Rate{} : study_.traffic_at(ways.front()->edge);
  for (const auto* way : ways) traffic = std::min(traffic, study_.traffic_at(way->edge));
  const auto carried = suspect.rate + traffic;
  suspect.is_grave = carried < bar(setting.bars.error);
  if (traffic > standard_ * 0.02 && carried >= able() && suspect.rate < able()) {
    suspect.standing = Standing::busy;
    return suspect;
  }

  // Where all fall short, there is nothing to hold them against but the bar.
  const bool has_betters = suspect.rate < able();
  const auto reference = has_betters ? reference_ : Samples(std::vector(confirmations, suspect.level.bytes_per_second));
  const auto own = samples_of(ways);
  // There are many paths, and chance would make a few of them look a little slow three times.
  const bool may_be_chance = suspect.from && suspect.to && !suspect.is_grave && attempts < most_attempts;
  const bool is_confirmed =
      !may_be_chance && own.are_below(reference, carried.bytes_per_second) && (has_betters || carried < enough());
  const bool is_clear =
      suspect.measuring == Measuring::least || own.keep_under(reference, carried / bar(setting.bars.error));
  if (!is_confirmed || (suspect.is_grave && !is_clear)) {
    if (has_betters && references_tried_ < std::min(attempts, most_attempts))
      study_.wishes.alone(least_retested(exemplars_).edge, references_tried_);
    if (attempts < most_attempts) study_.wishes.alone(next, attempts);
  }
  suspect.standing = is_confirmed ? Standing::confirmed : attempts < most_attempts ? Standing::open : Standing::noisy;
  if (is_confirmed) suspect.is_grave &= is_clear;
  return is_confirmed || suspect.is_grave ? std::optional(std::move(suspect)) : std::nullopt;
}

}  // namespace ddpdoctor
