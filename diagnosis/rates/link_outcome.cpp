#include "diagnosis/rates/ways.h"

namespace ddpdoctor {
namespace {

std::vector<Way> ways_in(const LinkSurvey& survey) {
  std::map<Edge, Way> by_edge;
  for (const auto& test : survey.tests) {
    if (test.purpose == LinkPurpose::fan) continue;
    auto& way = by_edge[{test.from, test.to}];
    way.edge = {test.from, test.to};
    way.tests.push_back(&test);
    way.rate = std::max(way.rate, test.result.rate);
    way.retests += test.was_alone ? 1 : 0;
    if (!test.was_alone && test.purpose == LinkPurpose::survey)
      way.in_survey = std::max(way.in_survey, test.result.rate);
  }
  std::vector<Way> ways;
  ways.reserve(by_edge.size());
  for (auto& [edge, way] : by_edge) ways.push_back(std::move(way));
  return ways;
}

// Slow partners and crowded rounds are no part of its noise.
Estimate estimate_from(const Ways& ways) {
  const auto best = best_rate(ways);
  std::vector<double> rates;
  for (const auto* test : tests_of(ways)) {
    if (test->result.rate >= best * (1 - Bars{}.error)) rates.push_back(test->result.rate.bytes_per_second);
  }
  std::ranges::sort(rates, std::greater{});
  rates.resize(std::min(rates.size(), confirmations));
  return {best, Samples(rates).noise()};
}

void describe(const Ways& ways, LinkOutcome& outcome) {
  std::set<std::pair<Position, Position>> pairs;
  std::vector<Latency> latencies;
  for (const auto* way : ways) {
    pairs.insert(std::minmax(way->edge.from, way->edge.to));
    if (const auto latency = way->tests.front()->result.latency; latency > 0ns) latencies.push_back(latency);
  }
  outcome.pairs = pairs.size();
  std::ranges::sort(latencies);
  if (!latencies.empty()) outcome.latency = latencies[latencies.size() / 2];
  for (const auto& [side, own] : sides_of(ways))
    (side.is_outbound ? outcome.nodes[side.node].out : outcome.nodes[side.node].in) = estimate_from(own);
}

// Where paths crowd each other, a low rate is a path's own only if it was measured alone.
void find_the_slowest(const Ways& all, LinkOutcome& outcome) {
  const auto was_crowded = [](const Way* way) {
    return way->in_survey > Rate{} && way->in_survey < way->rate * (1 - Bars{}.error);
  };
  const bool is_crowded = !outcome.uplinks.empty() || those(all, was_crowded).size() >= confirmations;
  auto ways = those(all, [&](const Way* way) {
    return !is_crowded || way->retests > 0 || way->rate <= Rate{} ||
           way->rate >= outcome.standard * (1 - Bars{}.warning);
  });
  if (ways.empty()) ways = all;
  const auto* slowest = std::ranges::min(ways, {}, &Way::rate);
  std::tie(outcome.slowest, outcome.slowest_rate) = std::pair(slowest->edge, slowest->rate);
  outcome.unshown = all.size() - ways.size();
  for (auto& [node, rates] : outcome.nodes) rates.worst = std::max(rates.out.rate, rates.in.rate);
  for (const auto* way : ways) {
    for (const auto node : {way->edge.from, way->edge.to})
      outcome.nodes[node].worst = std::min(outcome.nodes[node].worst, way->rate);
  }
}

// The commonest first. A node that has no like is held to those.
std::vector<Positions> kinds_of_nodes(const Ways& ways, const LinkSetting& setting) {
  std::map<std::string_view, std::set<Position>> by_kind;
  for (const auto* way : ways) {
    for (const auto node : {way->edge.from, way->edge.to}) by_kind[setting.ends[node].kind].insert(node);
  }
  std::vector<Positions> kinds;
  kinds.reserve(by_kind.size());
  for (const auto& [kind, nodes] : by_kind) kinds.emplace_back(nodes.begin(), nodes.end());
  std::ranges::stable_sort(kinds, std::greater{}, &Positions::size);
  for (; kinds.size() > 1 && kinds.back().size() == 1; kinds.pop_back()) kinds.front().push_back(kinds.back().front());
  if (!kinds.empty()) std::ranges::sort(kinds.front());
  return kinds;
}

}  // namespace

LinkOutcome link_outcome(const LinkSurvey& survey, const LinkSetting& setting) {
  const auto all = ways_in(survey);
  if (all.empty()) return {};
  Ways ways;
  for (const auto& way : all) ways.push_back(&way);
  LinkOutcome outcome;
  describe(ways, outcome);
  const Wishes wishes(outcome.nodes.size());
  LinkStudy study{survey, setting, std::move(outcome), wishes};
  const auto whole = without_faults(study, ways);
  for (const auto& nodes : kinds_of_nodes(whole, setting)) {
    const auto is_among_them = [&](const Way* way) {
      return std::ranges::binary_search(nodes, way->edge.from) && std::ranges::binary_search(nodes, way->edge.to);
    };
    judge_rates(study, those(whole, is_among_them), nodes);
  }
  find_the_slowest(ways, study.outcome);
  study.outcome.next = study.wishes.next();
  return std::move(study.outcome);
}

}  // namespace ddpdoctor
