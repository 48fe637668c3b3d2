#include "diagnosis/smoke/link_outcome.h"

#include <algorithm>
#include <utility>

namespace ddpdoctor {
namespace {

constexpr std::size_t confirmations = 2;
constexpr std::size_t most_attempts = 4;

using Tests = std::vector<const LinkTest*>;

Rate best_rate(const Tests& tests) {
  Rate best;
  for (const auto* test : tests) best = std::max(best, test->result.rate);
  return best;
}

Tests alone_among(Tests tests) {
  std::erase_if(tests, [](const LinkTest* test) { return !test->was_alone; });
  return tests;
}

// One direction of one pair, with all its tests.
struct Way {
  Edge edge;
  Tests tests;
  Rate rate;
  bool is_bad = false;
  bool is_explained = false;
};
using Ways = std::vector<Way*>;

// A node's outbound or inbound side.
struct Side {
  Position node = 0;
  bool is_outbound = false;

  Side facing(const Way& way) const { return {is_outbound ? way.edge.to : way.edge.from, !is_outbound}; }
  auto operator<=>(const Side&) const = default;
};

class Localisation {
 public:
  Localisation(const RunFacts& facts, const LinkSurvey& survey) : facts_(facts), is_rdma_(survey.is_rdma()) {
    std::map<Edge, Tests> by_edge;
    for (const auto& test : survey.tests) by_edge[{test.from, test.to}].push_back(&test);
    for (auto& [edge, tests] : by_edge) {
      const auto rate = best_rate(tests);
      ways_.push_back({edge, std::move(tests), rate});
      if (edge.from < edge.to || !by_edge.contains({edge.to, edge.from})) ++outcome_.pairs;
    }
    const auto& baseline = facts.launch().smoke->baseline;
    if (baseline && baseline->links.contains(survey.network)) outcome_.baseline = baseline->links.at(survey.network);
  }

  LinkOutcome take() {
    find_what_is_usual();
    for (const auto fault : {LinkFault::broken, LinkFault::lossy, LinkFault::slow}) {
      start_on(fault);
      find_nodes();
      if (fault == LinkFault::slow && outcome_.baseline) hold_nodes_to_baseline();
      find_pairs();
      // Lost acknowledgements slow the other direction too.
      std::erase_if(ways_, [&](const Way& way) {
        return way.is_bad || blamed_.contains(way.edge.from) || blamed_.contains(way.edge.to);
      });
    }
    compare_with_baseline();
    return std::move(outcome_);
  }

 private:
  void find_what_is_usual() {
    std::vector<Rate> rates;
    std::vector<Latency> latencies;
    std::map<Position, std::pair<Rate, Rate>> nodes;  // the best out and in
    for (const auto& way : ways_) {
      const auto& first = way.tests.front()->result;
      nodes[way.edge.from].first = std::max(nodes[way.edge.from].first, first.rate);
      nodes[way.edge.to].second = std::max(nodes[way.edge.to].second, first.rate);
      if (first.rate <= Rate{}) continue;
      rates.push_back(first.rate);
      latencies.push_back(first.latency);
    }
    outcome_.nodes = nodes.size();
    if (ways_.empty()) return;
    const auto& slowest = *std::ranges::min_element(ways_, {}, &Way::rate);
    std::tie(outcome_.slowest, outcome_.slowest_rate) = std::pair(slowest.edge, slowest.rate);
    if (rates.empty()) return;
    std::ranges::sort(rates);
    std::ranges::sort(latencies);
    outcome_.usual = rates[rates.size() * 3 / 4];
    std::vector<Rate> bests;
    bests.reserve(nodes.size());
    for (const auto& [node, best] : nodes) bests.push_back(std::min(best.first, best.second));
    std::ranges::sort(bests);
    if (const auto best = bests[bests.size() / 2]; best > outcome_.usual * 2) outcome_.usual = best;
    outcome_.latency = latencies[latencies.size() / 2];
    // Where all are well below the baseline, noise would decide which are under half of it.
    outcome_.standard = is_below_baseline(outcome_.usual)
                            ? outcome_.usual
                            : std::max(outcome_.usual, outcome_.baseline.value_or(Rate{}));
  }

  bool is_below_baseline(Rate rate) const { return outcome_.baseline && rate < *outcome_.baseline * baseline_share; }

  bool shows_fault(const LinkTest& test, Rate enough) const {
    const auto& [rate, latency, losses, was_starved, error] = test.result;
    if (fault_ == LinkFault::broken) return rate <= Rate{};
    if (fault_ == LinkFault::lossy) return losses.lost >= 2 && losses.share() >= 0.0025;
    return rate > Rate{} && rate < enough;
  }

  void start_on(LinkFault fault) {
    fault_ = fault;
    sides_.clear();
    sound_sides_.clear();
    for (auto& way : ways_) {
      // One fast test shows what a way can do. Loss is a matter of chance, so there the tests vote.
      const auto faulty = std::ranges::count_if(
          way.tests, [&](const LinkTest* test) { return shows_fault(*test, outcome_.standard * unfit_share); });
      way.is_bad = fault == LinkFault::slow    ? way.rate < outcome_.standard * unfit_share
                   : fault == LinkFault::lossy ? std::cmp_greater(2 * faulty, way.tests.size())
                                               : way.rate <= Rate{};
      way.is_explained = false;
      for (const Side side : {Side{way.edge.from, true}, Side{way.edge.to, false}}) {
        sides_[side].push_back(&way);
        if (!way.is_bad) sound_sides_.insert(side);
      }
    }
  }

  // A side is suspect where it fails with most of the partners that do well with someone.
  void find_nodes() {
    for (auto [side, ways] : sides_) {
      std::erase_if(ways, [&, own = side](const Way* way) { return !sound_sides_.contains(own.facing(*way)); });
      const auto bad = static_cast<std::size_t>(std::ranges::count(ways, true, &Way::is_bad));
      const auto is_clearly_fast = [&](const Way* way) { return way->rate >= outcome_.standard * 0.75; };
      if (bad < 2 || 10 * bad < 7 * ways.size()) continue;
      if (fault_ == LinkFault::slow && std::ranges::any_of(ways, is_clearly_fast)) continue;
      const std::optional node = side.node;
      if (!add({fault_, side.is_outbound ? node : std::nullopt, side.is_outbound ? std::nullopt : node}, ways))
        continue;
      blamed_.insert(side.node);
      for (auto* way : sides_[side]) way->is_explained = true;
    }
  }

  static Rate best_of(const Ways& ways) { return (*std::ranges::max_element(ways, {}, &Way::rate))->rate; }

  // Each node must reach the baseline by itself, however many others are as slow. For an error, its partner must be
  // clear of the line, or noise would pick the unfit among nodes that are all on it.
  void hold_nodes_to_baseline() {
    for (const auto& [share, partners_share] : {std::pair{unfit_share, 0.6}, {baseline_share, baseline_share}}) {
      std::set<Side> able;
      for (const auto& [side, ways] : sides_) {
        if (best_of(ways) >= *outcome_.baseline * partners_share) able.insert(side);
      }
      const auto blamed_before = blamed_;
      for (const auto& [side, ways] : sides_) {
        if (!blamed_before.contains(side.node) && best_of(ways) < *outcome_.baseline * share)
          suspect_side(side, share, able);
      }
    }
  }

  // A path is as slow as its slower end, so only partners that are `able` tell anything.
  void suspect_side(Side side, double share, const std::set<Side>& able) {
    const std::optional node = side.node;
    LinkSuspect suspect{LinkFault::slow, side.is_outbound ? node : std::nullopt,
                        side.is_outbound ? std::nullopt : node};
    suspect.under_share = share;
    const auto& all = sides_[side];
    const auto telling = those(all, [&](const Way* way) { return able.contains(side.facing(*way)); });
    const auto* partner = first_where(
        able, [&](const Side& other) { return other.is_outbound != side.is_outbound && other.node != node; });
    if (partner == nullptr) {
      // Of two nodes, one direction may be all that is slow. Past the line of the peers, find_pairs() has it.
      auto* way = all.front();
      if (able.empty() || all.size() > 1 || !side.is_outbound || way->is_bad || std::exchange(way->is_explained, true))
        return;
      suspect.to = way->edge.to;
      suspect.is_ambiguous = true;
      add(std::move(suspect), all);
      return;
    }
    if (telling.empty()) {
      for (const auto* way : all) append(suspect.tests, way->tests);
      suspect.rate = best_of(all);
      outcome_.suspects.push_back(std::move(suspect));
      if (!outcome_.retest)
        outcome_.retest = side.is_outbound ? Edge{side.node, partner->node} : Edge{partner->node, side.node};
    } else if (!add(std::move(suspect), telling)) {
      return;
    }
    blamed_.insert(side.node);
    for (auto* way : all) way->is_explained = true;
  }

  std::size_t bad_ways(Side side) {
    return static_cast<std::size_t>(
        std::ranges::count_if(sides_[side], [](const Way* way) { return way->is_bad && !way->is_explained; }));
  }

  // A node that is just about on the line has some ways past it, which is no fault of its partners.
  bool is_on_the_line(const Way& way) {
    const auto loss = [](const Way& each) { return each.tests.front()->result.losses.share(); };
    const bool is_slow = fault_ == LinkFault::slow;
    if (fault_ == LinkFault::broken || (is_slow ? way.rate < outcome_.standard * 0.35 : loss(way) > 0.01)) return false;
    const auto is_alike = [&](const Way* other) {
      return is_slow ? other->rate * 0.75 <= way.rate : 4 * loss(*other) >= loss(way);
    };
    return std::ranges::any_of(std::array{Side{way.edge.from, true}, Side{way.edge.to, false}}, [&](Side side) {
      return sides_[side].size() > 1 &&
             4 * std::ranges::count_if(sides_[side], is_alike) > 3 * std::ssize(sides_[side]);
    });
  }

  void find_pairs() {
    Ways left;
    for (auto& way : ways_) {
      if (blamed_.contains(way.edge.from) || blamed_.contains(way.edge.to)) way.is_explained = true;
      if (way.is_bad && !way.is_explained && !is_on_the_line(way)) left.push_back(&way);
    }
    const bool is_a_pattern = left.size() > std::max<std::size_t>(outcome_.nodes, 6);
    std::set<Position> hubs;
    Ways scattered;
    for (auto* way : left) {
      const auto [from, to] = way->edge;
      // Three bad partners are hardly three faults.
      bool is_scattered = is_a_pattern;
      for (const Side side : {Side{from, true}, Side{to, false}}) {
        if (bad_ways(side) < 3) continue;
        is_scattered = true;
        hubs.insert(side.node);
      }
      if (is_scattered) scattered.push_back(way);
      if (!is_scattered) add({fault_, from, to, Standing::open, is_ambiguous(*way)}, {way});
      if (is_a_pattern && fault_ != LinkFault::slow) outcome_.in_doubt.insert({from, to});
    }
    // A job can live with slow paths that most nodes have.
    if (2 * hubs.size() < outcome_.nodes) outcome_.in_doubt.merge(hubs);
    add_scattered(scattered);
  }

  // Congestion looks the same, so they are tested alone until some stay bad.
  void add_scattered(const Ways& ways) {
    std::size_t retested = 0;
    for (const auto* way : ways) {
      outcome_.scattered.push_back(way->edge);
      if (way->tests.back()->was_alone) ++retested;
    }
    if (!outcome_.retest && retested < std::min(confirmations, ways.size())) outcome_.retest = least_tested(ways);
  }

  bool is_ambiguous(const Way& way) const {
    return !sound_sides_.contains({way.edge.from, true}) || !sound_sides_.contains({way.edge.to, false});
  }

  void compare_with_baseline() {
    if (ways_.empty() || !is_below_baseline(outcome_.usual)) return;
    Ways all;
    for (auto& way : ways_) all.push_back(&way);
    std::ranges::stable_sort(all, std::greater{}, &Way::rate);
    while (all.size() > confirmations) all.pop_back();
    if (is_below_baseline(all.front()->rate)) add({.fault = LinkFault::slow, .under_share = baseline_share}, all);
  }

  // False where tests alone have cleared it.
  bool add(LinkSuspect suspect, const Ways& ways) {
    const bool is_of_all = !suspect.from && !suspect.to;
    for (const auto* way : ways) append(suspect.tests, way->tests);
    const auto alone = alone_among(suspect.tests);
    const auto enough =
        suspect.under_share ? *outcome_.baseline * *suspect.under_share : outcome_.standard * unfit_share;
    std::size_t faulty = 0;
    std::size_t sound = 0;
    for (const auto* test : alone) {
      if (!is_of_all && !shows_fault(*test, enough)) ++sound;
      if ((is_of_all || shows_fault(*test, enough)) && (suspect.fault != LinkFault::slow || !was_starved(*test)))
        ++faulty;
    }
    if (sound >= confirmations && sound > faulty) return false;
    if (!alone.empty()) suspect.tests = alone;
    suspect.rate = best_rate(suspect.tests);
    suspect.standing = is_crowded(suspect, enough)     ? Standing::busy
                       : faulty >= confirmations       ? Standing::confirmed
                       : alone.size() >= most_attempts ? Standing::starved
                                                       : Standing::open;
    if (suspect.standing == Standing::open && !outcome_.retest) outcome_.retest = least_tested(ways);
    outcome_.suspects.push_back(std::move(suspect));
    return true;
  }

  // With a partner that no fault has been found in, where there is one.
  Edge least_tested(const Ways& ways) const {
    const auto cost = [&](const Way* way) {
      const auto others = blamed_.count(way->edge.from) + blamed_.count(way->edge.to);
      return std::pair(others, alone_among(way->tests).size());
    };
    return (*std::ranges::min_element(ways, {}, cost))->edge;
  }

  // RDMA's ends spin, so only the load tells.
  bool was_starved(const LinkTest& test) const {
    return is_rdma_ ? std::max(load_on(facts_, test.from).cpus, load_on(facts_, test.to).cpus) > 0.9
                    : test.result.was_starved;
  }

  // Traffic either way counts, as it holds up acknowledgements.
  bool is_crowded(const LinkSuspect& suspect, Rate enough) const {
    return std::ranges::all_of(suspect.tests, [&](const LinkTest* test) {
      Rate traffic;
      for (const auto node : {test->from, test->to}) {
        const auto load = load_on(facts_, node);
        traffic = std::max({traffic, load.traffic, load.rdma_traffic});
      }
      if (suspect.fault == LinkFault::broken) return false;
      if (suspect.fault == LinkFault::lossy) return traffic > enough;  // a full queue drops
      return traffic > enough * 0.2 &&
             traffic.bytes_per_second + suspect.rate.bytes_per_second >= enough.bytes_per_second;
    });
  }

  const RunFacts& facts_;
  bool is_rdma_;
  LinkOutcome outcome_;
  std::vector<Way> ways_;
  std::set<Position> blamed_;
  // These are about the fault that is being looked for.
  LinkFault fault_{};
  std::map<Side, Ways> sides_;
  std::set<Side> sound_sides_;
};

}  // namespace

LinkOutcome link_outcome(const RunFacts& facts, const LinkSurvey& survey) { return Localisation(facts, survey).take(); }

Load load_on(const RunFacts& facts, Position node) {
  const auto& nodes = facts.smoke->nodes;
  const auto found = std::ranges::lower_bound(nodes, node, {}, &NodeState::member);
  return found != nodes.end() && found->member == node ? found->load : Load{};
}

}  // namespace ddpdoctor
