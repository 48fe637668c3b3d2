#include "diagnosis/ranks/rules.h"
#include "diagnosis/smoke/links.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

Findings failures_in(const GroupTest& test, const Roster& roster, const Positions& members_of_ranks) {
  const auto& [backend, row, failures] = test;
  if (!failures.empty() || !row) return rank_failure_findings(roster, failures, backend);
  const auto& wrong = row->in_place.wrong.first ? row->in_place.wrong.first : row->out_of_place.wrong.first;
  if (!wrong) return {};
  const auto member = members_of_ranks.at(static_cast<std::size_t>(wrong->rank));
  return rank_failure_findings(roster, {{wrong->rank, RankFault::wrong_value, "allreduce", wrong->text(), member}},
                               backend);
}

Findings failures_in(const std::vector<PartTest>& parts, const Roster& roster) {
  Findings findings;
  for (const auto& [members, test] : parts) {
    Positions by_rank;
    for (const auto i : members)
      by_rank.insert(by_rank.end(), static_cast<std::size_t>(roster[i].launch.local_ranks), i);
    const auto nodes = names_at(roster, members);
    for (auto& finding : failures_in(test, roster, by_rank)) {
      if (nodes.size() == 1) finding.nodes = nodes;
      add_or_join(findings, std::move(finding));
    }
  }
  return findings;
}

Findings failures_of(const RunFacts& team) {
  return team.smoke->collective ? failures_in(*team.smoke->collective, team.roster, members_by_rank(team.roster))
                                : failures_in(team.smoke->parts, team.roster);
}

// It is measured once, on all nodes together, and so names none.
Finding low_bandwidth(const Figures& figures, Severity severity, std::string_view whose, Rate level) {
  return {.code = Code::low_bandwidth,
          .severity = severity,
          .summary = fmt::format("An allreduce with {} has a bus bandwidth of {}, where {} {}", figures.group,
                                 rate_text(*figures.bus_bandwidth), whose, rate_text(level)),
          .fix = {.text = "Run ddpdoctor bench, which says where the speed is lost."},
          .brief = "the allreduce is at " + share_text(*figures.bus_bandwidth / level) + " of the expected rate"};
}

}  // namespace

Findings node_test_findings(const RunFacts& facts) {
  auto findings = failures_in(facts.smoke->node_tests, facts.roster);
  append(findings, slow_path_findings(facts, node_allreduce_speeds(facts)));
  return findings;
}

Findings group_test_findings(const RunFacts& facts) {
  if (auto failures = facts.team().smoke ? failures_of(facts.team()) : Findings{}; !failures.empty()) return failures;
  // The nodes that are fit are not judged by themselves.
  if (facts.smoke->nodes.empty()) return {};
  const auto& smoke = facts.launch().smoke.value();
  const auto figures = group_figures(facts);
  const bool was_measured = figures.bus_bandwidth > Rate{};
  if (const auto least = smoke.least_bus_bandwidth) {
    if (!was_measured)
      return {not_tested("No bus bandwidth was measured for --min-busbw",
                         "Run the test with at least two working ranks, and don't skip the collective stage.")};
    if (figures.bus_bandwidth < least) return {low_bandwidth(figures, Severity::error, "--min-busbw asks for", *least)};
  }
  // Its speed depends on the group's shape, so only a baseline of the same shape can judge it.
  const auto& baseline = smoke.baseline;
  if (!was_measured || !baseline || !baseline->bus_bandwidth || figures.group != baseline->group) return {};
  const bool is_busy = std::ranges::any_of(facts.smoke->nodes, [&](const NodeState& state) {
    return state.load.cpus > busy_cpu_share ||
           std::max(state.load.traffic, state.load.rdma_traffic) > *baseline->bus_bandwidth * 0.1;
  });
  // What waits for all ranks scatters more than one link does.
  if (is_busy || figures.bus_bandwidth >= *baseline->bus_bandwidth * std::min(0.5, 1 - smoke.bars().error)) return {};
  return {low_bandwidth(figures, Severity::warning, "the baseline has", *baseline->bus_bandwidth)};
}

Figures group_figures(const RunFacts& facts) {
  const auto& team = facts.team();
  if (!team.smoke) return {};
  auto parts = team.smoke->parts;
  if (team.smoke->collective) parts.push_back({everyone(team.roster), *team.smoke->collective});
  Figures figures;
  for (const auto& [members, test] : parts) {
    if (!test.row) continue;
    const int ranks = ranks_of(team.roster, members);
    const auto rate = bus_bandwidth_of(*test.row, ranks);
    if (figures.bus_bandwidth && rate >= figures.bus_bandwidth) continue;
    figures.bus_bandwidth = rate;
    figures.group =
        fmt::format("{} on {} of {}", title_of(test.backend), count_of(static_cast<std::size_t>(ranks), "rank"),
                    count_of(names_at(team.roster, members).size(), "node"));
  }
  return figures;
}

}  // namespace ddpdoctor
