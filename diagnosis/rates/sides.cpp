// A path is as fast as the slowest of its sender, its receiver and what lies between. So a side can do what its best
// path does, and only a partner that is able can show that it can't do more.
#include "diagnosis/rates/yardstick.h"

namespace ddpdoctor {
namespace {

class SideSearch {
 public:
  SideSearch(LinkStudy& study, Ways ways, const Positions& nodes)
      : study_(study), ways_(std::move(ways)), nodes_(nodes), yardstick_(study, ways_, nodes), sides_(sides_of(ways_)) {
    for (const auto& test : study.survey.tests) {
      if (test.purpose != LinkPurpose::fan) set_aside_.insert({test.from, test.to});
    }
    for (const auto* way : ways_) set_aside_.erase(way->edge);
    for (const auto& [side, own] : sides_) {
      const bool outran_a_core =
          std::ranges::any_of(own, [&](const Way* way) { return yardstick_.outran_a_core(*way); });
      if (const auto best = best_rate(own); best >= yardstick_.able() || outran_a_core) able_[side] = best;
    }
  }

  void judge() {
    if (study_.outcome.standard == Rate{}) study_.outcome.standard = yardstick_.standard();
    std::set<Side> unknown;
    for (const auto node : nodes_) {
      for (const Side side : {Side{node, false}, Side{node, true}}) {
        if (!able_.contains(side) && !suspect_side(side)) unknown.insert(side);
      }
    }
    Ways between_able;
    for (const auto* way : ways_) {
      const Side from{way->edge.from, true};
      const Side to{way->edge.to, false};
      if (able_.contains(from) && able_.contains(to)) between_able.push_back(way);
      if (unknown.contains(from) && unknown.contains(to)) suspect_either(*way);
    }
    if (yardstick_.standard() < yardstick_.enough() && !between_able.empty()) suspect_all(between_able);
    judge_paths(study_, yardstick_, between_able, able_);
  }

 private:
  void add(std::optional<LinkSuspect> suspect) {
    if (suspect) study_.outcome.suspects.push_back(std::move(*suspect));
  }

  // The nearest before it and after it, which are the likeliest to share its rack.
  Positions able_neighbours(Side side) const {
    const auto is_able = [&](Position node) {
      return able_.contains({node, !side.is_outbound}) && !set_aside_.contains(side.toward(node));
    };
    const auto own = std::ranges::lower_bound(nodes_, side.node);
    Positions found;
    if (const auto after = std::find_if(own + 1, nodes_.end(), is_able); after != nodes_.end()) found.push_back(*after);
    if (const auto before = std::find_if(std::make_reverse_iterator(own), nodes_.rend(), is_able);
        before != nodes_.rend())
      found.push_back(*before);
    return found;
  }

  // False where no partner could show what it can do.
  bool suspect_side(Side side) {
    const auto neighbours = able_neighbours(side);
    if (neighbours.empty()) return false;
    const auto& all = sides_[side];
    auto suspect = side.suspected_of(LinkFault::slow);
    suspect.rate = best_rate(all);
    suspect.tests = tests_of(all);
    suspect.is_ambiguous = yardstick_.is_doubtful();
    const auto with_able = those(all, [&](const Way* way) { return able_.contains(side.facing(*way)); });
    const auto* unmet = first_where(
        neighbours, [&](Position node) { return std::ranges::count(with_able, side.toward(node), &Way::edge) == 0; });
    // Its other paths may also have a thin uplink on them.
    const auto least = best_rate(with_able) * (1 - Bars{}.error);
    const auto telling = those(with_able, [&](const Way* way) { return way->rate >= least; });
    add(yardstick_.weigh(std::move(suspect), telling,
                         unmet != nullptr ? side.toward(*unmet) : least_retested(telling).edge,
                         alone_among(tests_of(with_able)).size()));
    return true;
  }

  // Of two nodes, the one that was fit in the baseline is taken to be so still.
  std::optional<Position> newcomer() const {
    const auto others = those(nodes_, [&](Position node) { return !study_.setting.ends[node].is_in_baseline; });
    return nodes_.size() == 2 && others.size() == 1 ? std::optional(others.front()) : std::nullopt;
  }

  void suspect_either(const Way& way) {
    const auto node = newcomer();
    add(yardstick_.weigh(node ? Side{*node, way.edge.from == node}.suspected_of(LinkFault::slow)
                              : LinkSuspect{.from = way.edge.from, .to = way.edge.to, .is_ambiguous = true},
                         {&way}));
  }

  void suspect_all(Ways ways) {
    std::erase_if(ways, [&](const Way* way) { return yardstick_.outran_a_core(*way); });
    if (newcomer()) {
      for (const auto* way : ways) suspect_either(*way);
      return;
    }
    // One lucky test among many must not speak for them all, so only those at the standard are retested.
    auto usual = those(ways, [&](const Way* way) {
      return way->in_survey >= yardstick_.able() && way->in_survey < yardstick_.enough();
    });
    if (usual.empty()) return;
    usual.resize(std::min(usual.size(), most_attempts));
    if (best_rate(usual) < yardstick_.enough()) add(yardstick_.weigh({}, usual));
  }

  LinkStudy& study_;
  Ways ways_;
  const Positions& nodes_;
  Yardstick yardstick_;
  Sides sides_;
  std::map<Side, Rate> able_;
  std::set<Edge> set_aside_;  // faulty or within a hypervisor, so that no retest of one would count
};

}  // namespace

void judge_rates(LinkStudy& study, Ways ways, const Positions& nodes) {
  if (std::ranges::all_of(ways, [](const Way* way) { return way->in_survey <= Rate{}; })) return;
  SideSearch(study, std::move(ways), nodes).judge();
}

}  // namespace ddpdoctor
