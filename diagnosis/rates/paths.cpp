// What is left once the sides are accounted for belongs to a link, or to an uplink.
#include <cmath>

#include "diagnosis/rates/yardstick.h"

namespace ddpdoctor {
namespace {

// The share of its ends' rate under which a way is worth retesting. The two directions of a pair show the noise.
double telling_share(const Ways& ways, Bars bars) {
  std::map<Edge, Rate> rates;
  std::vector<double> gaps;
  for (const auto* way : ways) {
    if (way->in_survey <= Rate{}) continue;
    rates[way->edge] = way->in_survey;
    if (const auto back = rates.find({way->edge.to, way->edge.from}); back != rates.end())
      gaps.push_back(std::abs(std::log(back->second / way->in_survey)));
  }
  std::ranges::sort(gaps);
  return std::clamp(gaps.empty() ? 1 : std::exp(-3 * gaps[gaps.size() / 2]), 1 - bars.error, 1 - bars.warning);
}

class PathSearch {
 public:
  PathSearch(LinkStudy& study, Yardstick& yardstick, const Ways& ways, const std::map<Side, Rate>& sides)
      : study_(study),
        yardstick_(yardstick),
        ways_(ways),
        sides_(sides),
        share_(telling_share(ways, study.setting.bars)) {
    for (const auto* way : ways) {
      if (way->retests == 0 || way->in_survey <= Rate{} || !is_short(*way, way->in_survey) || is_slow(*way)) continue;
      ++cleared_;
      keep_least(least_cleared_, std::optional(way->in_survey));
    }
  }

  void judge() {
    auto slow = those(ways_, [&](const Way* way) { return is_slow(*way); });
    std::ranges::stable_sort(slow, {}, &Way::rate);
    sample_the_crowded(those(slow, [&](const Way* way) { return is_taken_for_crowded(*way); }));
    std::erase_if(slow, [&](const Way* way) { return is_taken_for_crowded(*way); });
    auto uplink = thin_uplink(slow);
    judge_links(slow);
    if (auto found = find_uplink(study_, ways_, crowded_tests(), std::move(uplink)))
      study_.outcome.uplinks.push_back(std::move(*found));
  }

 private:
  Rate expected(const Way& way) const {
    return std::min({yardstick_.standard(), sides_.at({way.edge.from, true}), sides_.at({way.edge.to, false})});
  }

  bool is_short(const Way& way, Rate rate) const {
    const auto least = study_.setting.least.value_or(Rate{});
    return rate < expected(way) * share_ || (rate < least && least <= yardstick_.able());
  }

  bool is_slow(const Way& way) const { return is_short(way, way.rate) && !yardstick_.outran_a_core(way); }

  // A fabric can have more crowded paths than there is time to retest, so those that are no slower than some that have
  // been cleared are taken for such.
  bool is_taken_for_crowded(const Way& way) const {
    return way.retests == 0 && cleared_ >= confirmations && way.rate >= least_cleared_.value_or(Rate{}) * 0.9;
  }

  void sample_the_crowded(const Ways& ways) {
    constexpr std::size_t most_rounds = 16;
    if (cleared_ >= most_rounds * study_.wishes.at_once()) return;
    for (const auto* way : ways) study_.wishes.alone(way->edge, most_attempts);
  }

  Tests crowded_tests() const {
    const double share = 1 - std::max(study_.setting.bars.error, Bars{}.error);
    Tests tests;
    for (const auto* way : ways_) {
      const bool is_free = !is_slow(*way) || is_taken_for_crowded(*way);
      if (!is_free || study_.traffic_at(way->edge) > yardstick_.standard() * 0.05) continue;
      append(tests, those(way->tests, [&](const LinkTest* test) {
               return !test->was_alone && !study_.was_starved(*test) && !test->result.was_cpu_bound &&
                      test->result.rate < expected(*way) * share;
             }));
    }
    return tests;
  }

  std::vector<Positions> groups_apart_from(const Ways& slow) const {
    std::set<std::pair<Position, Position>> slow_pairs;
    for (const auto* way : slow) slow_pairs.insert(std::minmax(way->edge.from, way->edge.to));
    std::vector<Edge> fast;
    for (const auto* way : ways_) {
      if (!slow_pairs.contains(std::minmax(way->edge.from, way->edge.to))) fast.push_back(way->edge);
    }
    return joined_by(fast);
  }

  // Where the fast pairs fall into groups, it takes the ways between those out of `slow`.
  Uplink thin_uplink(Ways& slow) {
    Uplink uplink{.within = yardstick_.standard()};
    auto groups = slow.empty() ? std::vector<Positions>{} : groups_apart_from(slow);
    std::map<Position, std::size_t> group_of;
    for (std::size_t g = 0; g < groups.size(); ++g) {
      for (const auto node : groups[g]) group_of[node] = g;
    }
    const auto crosses = [&](const Way* way) {
      const auto from = group_of.find(way->edge.from);
      const auto to = group_of.find(way->edge.to);
      return from != group_of.end() && to != group_of.end() && from->second != to->second;
    };
    const auto across = those(slow, crosses);
    if (across.size() < 2) return uplink;
    std::erase_if(slow, crosses);
    // In a sample, two halves of one rack may never have met.
    std::set<std::pair<std::size_t, std::size_t>> met;
    for (const auto* way : across) met.insert(std::minmax(group_of[way->edge.from], group_of[way->edge.to]));
    for (std::size_t g = 1; g < groups.size(); ++g) {
      if (!met.contains({g - 1, g}) && joinings_tried(groups[g - 1].back(), groups[g].front()) == 0)
        study_.wishes.alone({groups[g - 1].back(), groups[g].front()}, 0);
    }
    // If the fastest was only crowded, these are not the groups.
    if (across.back()->retests == 0) study_.wishes.alone(across.back()->edge, 0);
    auto suspect = yardstick_.weigh({}, across);
    if (suspect && suspect->standing == Standing::confirmed && across.back()->retests == 0)
      suspect->standing = Standing::open;
    if (!suspect || suspect->standing == Standing::busy) return uplink;
    uplink.groups = std::move(groups);
    uplink.thin = std::move(suspect);
    return uplink;
  }

  std::ptrdiff_t joinings_tried(Position from, Position to) const {
    return std::ranges::count_if(study_.survey.tests,
                                 [&](const LinkTest& test) { return test.from == from && test.to == to; });
  }

  void judge_links(const Ways& slow) {
    auto& outcome = study_.outcome;
    const auto stayed = those(slow, [](const Way* way) { return way->retests > 0; });
    const bool is_a_pattern = slow.size() > std::max<std::size_t>(outcome.nodes.size(), 6) &&
                              stayed.size() >= std::max(confirmations, cleared_);
    // Three slow partners are hardly three faults.
    std::set<Side> hubs;
    std::set<Position> hub_nodes;
    for (const auto& [side, ways] : sides_of(is_a_pattern ? slow : stayed)) {
      if (ways.size() < 3) continue;
      hubs.insert(side);
      hub_nodes.insert(side.node);
    }
    Ways scattered;
    for (const auto* way : slow) {
      const auto [from, to] = way->edge;
      if (is_a_pattern || hubs.contains({from, true}) || hubs.contains({to, false})) {
        scattered.push_back(way);
      } else if (auto suspect = yardstick_.weigh({.from = from, .to = to}, {way})) {
        outcome.suspects.push_back(std::move(*suspect));
      }
    }
    const auto all = scattered.empty() ? std::nullopt : yardstick_.weigh({}, scattered);
    if (!all || is_one_of(all->standing, {Standing::busy, Standing::noisy})) return;
    for (const auto* way : scattered) outcome.scattered.push_back(way->edge);
    // A job can live with slow paths that most nodes have.
    if (all->is_grave && 2 * hub_nodes.size() < outcome.nodes.size()) outcome.in_doubt.merge(hub_nodes);
  }

  LinkStudy& study_;
  Yardstick& yardstick_;
  const Ways& ways_;
  const std::map<Side, Rate>& sides_;
  double share_;
  std::size_t cleared_ = 0;  // ways that were slow beside others, and fast alone
  std::optional<Rate> least_cleared_;
};

}  // namespace

void judge_paths(LinkStudy& study, Yardstick& yardstick, const Ways& ways, const std::map<Side, Rate>& sides) {
  PathSearch(study, yardstick, ways, sides).judge();
}

}  // namespace ddpdoctor
