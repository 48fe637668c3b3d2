
#include "diagnosis/ranks/rules.h"
#include "diagnosis/smoke/link_outcome.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {

Findings group_test_findings(const RunFacts& facts) {
  const auto& team = facts.team();
  if (!team.smoke || !team.smoke->collective) return {};
  const auto& [backend, row, failures] = *team.smoke->collective;
  if (!failures.empty() || !row) return rank_failure_findings(team.roster, failures, backend);
  if (const auto& wrong = row->in_place.wrong.first ? row->in_place.wrong.first : row->out_of_place.wrong.first) {
    const auto member = members_by_rank(team.roster).at(static_cast<std::size_t>(wrong->rank));
    return rank_failure_findings(team.roster,
                                 {{wrong->rank, RankFault::wrong_value, "allreduce", wrong->text(), member}}, backend);
  }
  // Its speed depends on the group's shape, so only a baseline of the same shape can judge it.
  const auto& baseline = facts.launch().smoke->baseline;
  if (!baseline || !baseline->bus_bandwidth || facts.smoke->nodes.empty()) return {};
  const auto figures = figures_of(facts);
  const bool is_busy = std::ranges::any_of(facts.smoke->nodes, [&](const NodeState& state) {
    return state.load.cpus > busy_cpu_share ||
           std::max(state.load.traffic, state.load.rdma_traffic) > *baseline->bus_bandwidth * 0.1;
  });
  if (is_busy || figures.group != baseline->group || figures.bus_bandwidth >= *baseline->bus_bandwidth * unfit_share)
    return {};
  // It is measured once, and names no node.
  return {
      {.code = Code::low_bandwidth,
       .severity = Severity::warning,
       .summary = fmt::format("An allreduce with {} has a bus bandwidth of {}, where the baseline has {}",
                              figures.group, rate_text(*figures.bus_bandwidth), rate_text(*baseline->bus_bandwidth)),
       .fix = {.text = "Run ddpdoctor bench, which says where the speed is lost."}}};
}

}  // namespace ddpdoctor
