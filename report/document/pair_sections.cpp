#include <fmt/format.h>

#include "diagnosis/bench/hops.h"
#include "diagnosis/smoke/links.h"
#include "predict/paths.h"
#include "report/document/document.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// A map of nodes, filled by member.
class NodePairs {
 public:
  explicit NodePairs(const Roster& roster) : map_{.names = node_names(roster)} {
    std::map<std::string_view, std::size_t> places;
    for (const auto& member : roster) place_.push_back(places.try_emplace(member.node, places.size()).first->second);
  }

  PairCell& at(Position from, Position to) { return map_.cells[{place_.at(from), place_.at(to)}]; }

  std::vector<Section> section(std::string title, std::string whole = {}) {
    if (map_.names.size() < 2 || map_.cells.empty()) return {};
    map_.whole = std::move(whole);
    return {{std::move(title), {std::move(map_)}}};
  }

 private:
  PairMap map_;
  std::vector<std::size_t> place_;
};

// A pair's best test counts, since anything can slow one and nothing can speed it up.
std::vector<Section> link_section(const RunFacts& facts, const LinkSurvey& survey) {
  const auto standard = std::max(links_of(facts, survey).standard, Rate{1});
  NodePairs pairs(facts.roster);
  for (const auto& [from, to, was_alone, result, purpose, round] : survey.tests) {
    if (purpose == LinkPurpose::fan) continue;
    auto& cell = pairs.at(from, to);
    if (result.rate / standard < cell.share) continue;
    cell = {result.rate / standard, "failed"};
    if (result.rate > Rate{}) cell.text = fmt::format("{}, {}", rate_text(result.rate), latency_text(result.latency));
    if (result.losses.lost > 0) cell.text += fmt::format(", {:.2g}% lost", 100 * result.losses.share());
  }
  return pairs.section("Bandwidth between nodes over " + survey.network, rate_text(standard));
}

std::vector<Section> hop_section(const RunFacts& facts) {
  const auto hops = best_hops(*facts.bench);
  if (hops.empty()) return {};
  const auto members = members_by_rank(facts.roster);
  const auto usual = std::max(slow_hops(facts).usual, std::ranges::min(hops, {}, &Hop::rate).rate);
  NodePairs pairs(facts.roster);
  for (const auto& [from, to, rate] : hops) {
    pairs.at(members.at(static_cast<std::size_t>(from)), members.at(static_cast<std::size_t>(to))) = {rate / usual,
                                                                                                      rate_text(rate)};
  }
  return pairs.section("Bandwidth between neighbours", rate_text(usual));
}

std::vector<Section> path_section(const Roster& roster, const Survey& survey) {
  if (survey.faults.empty()) return {};
  NodePairs pairs(roster);
  for (const auto& path : paths_of(roster, survey.plan, survey.backend)) pairs.at(path.from, path.to) = {1, "passed"};
  for (const auto& [path, result] : survey.faults) {
    const bool has_opened = result.outcome != PathOutcome::not_connected;
    std::string fate(has_opened ? name_of(result.outcome) : name_of(result.connection.contact));
    std::ranges::replace(fate, '_', ' ');
    pairs.at(path.from, path.to) = {0, fmt::format("{} at {}", fate, path.to_address.text())};
  }
  return pairs.section(fmt::format("{}'s connections", title_of(survey.backend)));
}

}  // namespace

std::vector<Section> pair_sections(const RunFacts& facts) {
  std::vector<Section> sections;
  for (const auto backend : all_values<Backend>()) {
    if (const auto* survey = addresses_for(facts, backend)) append(sections, path_section(facts.roster, *survey));
  }
  if (facts.bench) append(sections, hop_section(facts));
  if (!facts.smoke) return sections;
  for (const auto& survey : facts.smoke->links) append(sections, link_section(facts, survey));
  return sections;
}

}  // namespace ddpdoctor
