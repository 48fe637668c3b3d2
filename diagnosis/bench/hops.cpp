#include "diagnosis/bench/hops.h"

#include "diagnosis/rates/link_outcome.h"
#include "predict/workarounds.h"

namespace ddpdoctor {

std::optional<Rate> link_speed(const RunFacts& facts) {
  if (node_names(facts.roster).size() == 1) return std::nullopt;
  const bool is_rdma = facts.bench->backend == Backend::nccl
                           ? !contains(facts.bench->transports, "sockets")
                           : facts.roster.front().launch.sweep->transport == Transport::ibverbs;
  const auto rails = chosen_rails(facts.roster, facts.exam.nccl);
  std::optional<Rate> slowest;
  for (Position i = 0; i < facts.roster.size(); ++i) {
    const auto& host = facts.roster[i].host;
    const auto* interface = host.interface_named(sweep_addresses(facts)->plan[i].front().interface);
    const auto speed = !is_rdma           ? (interface != nullptr ? interface->speed : std::nullopt)
                       : rails[i].empty() ? std::nullopt
                                          : std::optional(host.rdma.ports[rails[i].front().port].rate);
    if (speed <= Rate{}) return std::nullopt;  // it may be the slowest
    slowest = std::min(slowest.value_or(*speed), *speed);
  }
  return slowest;
}

SlowHops slow_hops(const RunFacts& facts) {
  const auto& bench = *facts.bench;
  const auto members = members_by_rank(facts.roster);
  const auto first = first_ranks(facts.roster);
  LinkSurvey survey;
  for (const auto* hops : {&bench.hops, &bench.retests}) {
    for (const auto& hop : *hops) {
      const auto [from, to] =
          std::pair(members.at(static_cast<std::size_t>(hop.from)), members.at(static_cast<std::size_t>(hop.to)));
      if (facts.roster[from].node != facts.roster[to].node)
        survey.tests.push_back({from, to, hops == &bench.retests, {hop.rate}});
    }
  }
  const auto outcome = link_outcome(survey, {.ends = std::vector<LinkEnd>(facts.roster.size())});
  SlowHops slow{.usual = outcome.standard};
  // Virtual links go as fast as their cores happen to, which is no fault while they keep up with their stated speed.
  const auto link = link_speed(facts);
  const auto keeps_up = [&](const Hop& hop) { return hop.rate >= *link * (1 - Bars{}.warning); };
  if (link && std::ranges::all_of(best_hops(bench), keeps_up)) return slow;
  if (const auto& edges = outcome.next.edges; !edges.empty() && outcome.next.purpose == LinkPurpose::survey)
    slow.next = {first[edges.front().from], first[edges.front().to]};
  auto suspects = outcome.suspects;
  for (const auto& uplink : outcome.uplinks) {
    if (uplink.thin) suspects.push_back(*uplink.thin);
  }
  for (const auto& suspect : suspects) {
    // Where retests ran out, only a hop under half stands out from the noise.
    const bool stands_out = suspect.standing == Standing::open && suspect.rate < suspect.level * 0.5;
    if (suspect.standing != Standing::confirmed && !stands_out) continue;
    const bool is_of_a_node = suspect.from.has_value() != suspect.to.has_value();
    if (is_of_a_node) add_unique(slow.nodes, suspect.from ? *suspect.from : *suspect.to);
    for (const auto* test : suspect.tests) {
      slow.tests.push_back({first[test->from], first[test->to], test->result.rate});
      if (!is_of_a_node) append(slow.nodes, {test->from, test->to});
    }
  }
  if (slow.tests.empty()) slow.nodes.clear();
  return slow;
}

}  // namespace ddpdoctor
