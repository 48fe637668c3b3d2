// Racks, from which pairs slow each other down, and the rate between them when all send at once.
#include "diagnosis/rates/yardstick.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t most_rounds = 4;  // of each purpose

using Groups = std::vector<Positions>;
using Rounds = std::map<int, Tests>;

// The ends of a crowded test are in different racks. The node that most has been said about is placed first.
Groups groups_apart(const Tests& crowded, const Positions& nodes) {
  std::map<Position, std::set<Position>> apart;
  for (const auto* test : crowded) {
    apart[test->from].insert(test->to);
    apart[test->to].insert(test->from);
  }
  std::size_t known_pairs = 0;
  for (const auto& [node, others] : apart) known_pairs += others.size();
  // With less than half of the pairs between two racks, many groupings would fit.
  if (apart.size() < nodes.size() || 4 * known_pairs < nodes.size() * nodes.size()) return {};
  Groups groups;
  std::map<Position, std::size_t> placed_others;
  for (auto left = nodes; !left.empty();) {
    const auto node = std::ranges::max(left, {}, [&](Position each) { return placed_others[each]; });
    std::erase(left, node);
    auto* group = first_where(groups, [&](const Positions& members) {
      return std::ranges::none_of(members, [&](Position member) { return apart[node].contains(member); });
    });
    (group != nullptr ? *group : groups.emplace_back()).push_back(node);
    for (const auto other : apart[node]) ++placed_others[other];
  }
  for (auto& group : groups) std::ranges::sort(group);
  std::ranges::sort(groups);
  return std::ranges::any_of(groups, [](const Positions& group) { return group.size() < 2; }) ? Groups{} : groups;
}

// Every second group sends to the next, with as many pairs as they have.
std::vector<Edge> all_across(const Groups& groups, std::size_t turn) {
  std::vector<Edge> edges;
  for (std::size_t g = 0; g + 1 < groups.size(); g += 2) {
    const auto& senders = groups[(g + turn) % groups.size()];
    const auto& receivers = groups[(g + turn + 1) % groups.size()];
    for (std::size_t i = 0; i < std::min(senders.size(), receivers.size()); ++i)
      edges.push_back({senders[i], receivers[(i + (turn / 2)) % receivers.size()]});
  }
  return edges;
}

class UplinkSearch {
 public:
  UplinkSearch(LinkStudy& study, const Ways& ways, const Tests& crowded, Uplink uplink)
      : study_(study), ways_(ways), crowded_(crowded.begin(), crowded.end()), uplink_(std::move(uplink)) {
    std::set<Position> nodes;
    for (const auto* way : ways) {
      nodes.insert({way->edge.from, way->edge.to});
      for (const auto* test : way->tests) {
        if (!test->was_alone) rounds_[test->purpose][test->round].push_back(test);
      }
    }
    // What the uplink's own rounds show would change the groups under them.
    const auto evidence = those(crowded, [](const LinkTest* test) { return test->purpose != LinkPurpose::uplink; });
    if (!uplink_.thin) uplink_.groups = groups_apart(evidence, {nodes.begin(), nodes.end()});
  }

  std::optional<Uplink> find() {
    const auto jams = jammed_rounds();
    if (uplink_.thin ? uplink_.thin->standing != Standing::confirmed : jams.size() < 2) return if_thin();
    if (uplink_.groups.empty() && turn_a_round(jams)) return std::nullopt;
    if (const auto turn = rounds_[LinkPurpose::uplink].size(); turn < most_rounds) {
      study_.wishes.together(uplink_.groups.empty() ? crowded_edges(*jams.front()) : all_across(uplink_.groups, turn),
                             LinkPurpose::uplink);
    }
    for (std::size_t g = 0; g < uplink_.groups.size(); ++g) {
      for (const auto node : uplink_.groups[g]) group_of_[node] = g;
    }
    for (const auto* way : ways_) {
      const bool was_crowded =
          std::ranges::any_of(way->tests, [&](const LinkTest* test) { return crowded_.contains(test); });
      if (uplink_.groups.empty() ? was_crowded : crosses(way->edge)) uplink_.alone = std::max(uplink_.alone, way->rate);
    }
    if (uplink_.thin) uplink_.alone = uplink_.thin->rate;
    take_the_least_flow();
    if (uplink_.thin) return uplink_;
    const double share = 1 - std::max(study_.setting.bars.error, Bars{}.error);
    if (rounds_[LinkPurpose::uplink].size() < most_rounds || uplink_.pairs < 2 ||
        uplink_.oversubscription() * share < 1)
      return std::nullopt;
    if (!explains_all_rounds()) uplink_.groups.clear();
    return uplink_;
  }

 private:
  struct Flow {
    Rate total;
    std::size_t pairs = 0;
    bool was_starved = false;

    Rate each() const { return total * (1.0 / static_cast<double>(pairs)); }
  };

  std::optional<Uplink> if_thin() const { return uplink_.thin ? std::optional(uplink_) : std::nullopt; }

  bool crosses(Edge edge) const {
    return group_of_.contains(edge.from) && group_of_.contains(edge.to) &&
           group_of_.at(edge.from) != group_of_.at(edge.to);
  }

  std::vector<Edge> crowded_edges(const Tests& round) const {
    std::vector<Edge> edges;
    for (const auto* test : round) {
      if (crowded_.contains(test)) edges.push_back({test->from, test->to});
    }
    return edges;
  }

  // Those of the survey in which several were crowded, the worst first.
  std::vector<const Tests*> jammed_rounds() {
    std::multimap<std::size_t, const Tests*, std::greater<>> by_size;
    for (const auto& [number, tests] : rounds_[LinkPurpose::survey])
      by_size.emplace(crowded_edges(tests).size(), &tests);
    std::vector<const Tests*> jams;
    for (const auto& [size, tests] : by_size) {
      if (size >= 2) jams.push_back(tests);
    }
    return jams;
  }

  // A pair that got through a jam may have crossed the same uplink the other way.
  bool turn_a_round(std::vector<const Tests*> jams) {
    std::erase_if(jams, [&](const Tests* round) { return crowded_edges(*round).size() == round->size(); });
    const auto turn = rounds_[LinkPurpose::turned].size();
    if (turn >= std::min(jams.size(), most_rounds)) return false;
    std::vector<Edge> edges;
    for (const auto* test : *jams[turn])
      edges.push_back(crowded_.contains(test) ? Edge{test->from, test->to} : Edge{test->to, test->from});
    study_.wishes.together(std::move(edges), LinkPurpose::turned);
    return true;
  }

  // By the group that they leave, or enter; without groups, all are one.
  std::map<std::size_t, Flow> flows_in(const Tests& round, Position LinkTest::* end = &LinkTest::from) const {
    std::map<std::size_t, Flow> flows;
    for (const auto* test : round) {
      if (!group_of_.empty() && !crosses({test->from, test->to})) continue;
      auto& flow = flows[group_of_.empty() ? 0 : group_of_.at(test->*end)];
      flow = {flow.total + test->result.rate, flow.pairs + 1, flow.was_starved || study_.was_starved(*test)};
    }
    return flows;
  }

  void take_the_least_flow() {
    std::map<std::size_t, Flow> bests;
    for (const auto& [number, tests] : rounds_[LinkPurpose::uplink]) {
      for (const auto& [group, flow] : flows_in(tests)) {
        if (flow.was_starved && !uplink_.thin) return;  // then CPUs, not links, may be what they share
        auto& best = bests.try_emplace(group, flow).first->second;
        if (flow.each() > best.each()) best = flow;
      }
    }
    if (bests.empty()) return;
    const auto& least =
        std::ranges::min_element(bests, {}, [](const auto& entry) { return entry.second.each(); })->second;
    std::tie(uplink_.together, uplink_.pairs) = std::pair(least.total, least.pairs);
  }

  // With the right groups, each crowded test had a full uplink at one end, and none carried much more.
  bool explains_all_rounds() const {
    std::size_t telling = 0;
    std::size_t odd = 0;
    for (const auto& [purpose, rounds] : rounds_) {
      for (const auto& [number, tests] : rounds) {
        const auto out = flows_in(tests);
        const auto in = flows_in(tests, &LinkTest::to);
        for (const auto* test : those(tests, [&](const LinkTest* each) { return crosses({each->from, each->to}); })) {
          const double share =
              std::max(out.at(group_of_.at(test->from)).total, in.at(group_of_.at(test->to)).total) / uplink_.together;
          ++telling;
          odd += share > 1.35 || (crowded_.contains(test) && share < 0.65) ? 1U : 0U;
        }
      }
    }
    return 8 * odd <= telling;
  }

  LinkStudy& study_;
  const Ways& ways_;
  std::set<const LinkTest*> crowded_;
  Uplink uplink_;
  std::map<LinkPurpose, Rounds> rounds_;
  std::map<Position, std::size_t> group_of_;
};

}  // namespace

std::optional<Uplink> find_uplink(LinkStudy& study, const Ways& ways, const Tests& crowded, Uplink uplink) {
  if (crowded.empty() && !uplink.thin) return std::nullopt;
  return UplinkSearch(study, ways, crowded, std::move(uplink)).find();
}

}  // namespace ddpdoctor
