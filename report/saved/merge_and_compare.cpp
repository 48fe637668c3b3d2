#include <fmt/format.h>

#include "diagnosis/compare/comparison.h"
#include "diagnosis/merge/unmet_groups.h"
#include "facts/limits.h"
#include "report/saved/saved.h"

namespace ddpdoctor {
namespace {

void require_nodes(const Report& report, std::string_view purpose) {
  if (report.command == "explain")
    throw UnusableReport(fmt::format("reports of explain can't be {}; give explain all the logs at once", purpose));
  if (report.command == "ps") throw UnusableReport(fmt::format("reports of ps can't be {}", purpose));
  if (report.facts() == nullptr) throw UnusableReport(fmt::format("a report that has no nodes can't be {}", purpose));
}

// A doctor that was in two groups, one after the other, counts in the larger.
std::vector<GroupRecord> distinct_groups(const std::vector<Report>& reports) {
  std::vector<GroupRecord> all;
  for (const auto& report : reports) append(all, report.groups);
  std::ranges::stable_sort(all, [](const GroupRecord& a, const GroupRecord& b) {
    const auto& [one, other] = std::tie(a.facts.roster, b.facts.roster);
    return one.size() != other.size() ? one.size() > other.size() : one.front().node < other.front().node;
  });
  std::set<std::string> seen;
  std::vector<GroupRecord> distinct;
  for (auto& group : all) {
    const auto& roster = group.facts.roster;
    if (std::ranges::any_of(roster, [&](const Member& member) { return seen.contains(member.id); })) continue;
    for (const auto& member : roster) {
      if (!seen.insert(member.id).second) throw UnusableReport("a report lists one doctor twice");
    }
    distinct.push_back(std::move(group));
  }
  if (seen.size() > limits::members)
    throw UnusableReport(fmt::format("they have more than {} doctors", limits::members));
  return distinct;
}

// Two attempts would look like ranks that were started twice.
void require_one_attempt(const std::vector<GroupRecord>& groups) {
  constexpr std::string_view advice = "give one report from each node, or use --compare OLD NEW";
  std::map<std::pair<std::string, std::optional<int>>, const GroupRecord*> seats;
  for (const auto& group : groups) {
    for (const auto& member : group.facts.roster) {
      if (seats.try_emplace({member.host.identity, member.launch.index.value}, &group).first->second != &group)
        throw UnusableReport(fmt::format("they are of different runs on {}; {}", shown(member.node), advice));
    }
  }
  if (std::ranges::all_of(groups, [](const GroupRecord& group) { return has_quorum(group.facts.roster); }))
    throw UnusableReport(fmt::format("each covers a separate, complete job; {}", advice));
}

}  // namespace

bool has_same_doctors(const Report& one, const Report& other) {
  const auto is_one_group = [](const Report& report) { return report.groups.size() == 1 && report.facts() != nullptr; };
  return is_one_group(one) && is_one_group(other) &&
         std::ranges::equal(one.facts()->roster, other.facts()->roster, {}, &Member::id, &Member::id);
}

Report merged(std::vector<Report> reports) {
  if (reports.size() == 1) return std::move(reports.front());
  const auto command = reports.front().command;
  for (const auto& report : reports) {
    require_nodes(report, "merged");
    if (report.command != command)
      throw UnusableReport(fmt::format("one is of {} and another of {}", shown(command), shown(report.command)));
  }
  auto groups = distinct_groups(reports);
  if (groups.size() == 1)
    return std::move(
        *std::ranges::max_element(reports, {}, [](const Report& each) { return each.facts()->roster.size(); }));
  require_one_attempt(groups);
  auto diagnosis = judge_together(groups);
  if (command != "smoke") diagnosis.fitness.reset();
  return {.command = command, .diagnosis = std::move(diagnosis), .groups = std::move(groups)};
}

Report compared(const Report& earlier, const Report& later) {
  for (const auto* report : {&earlier, &later}) {
    require_nodes(*report, "compared");
    if (report->groups.size() > 1) throw UnusableReport("a merged report can't be compared; use one node's report");
  }
  auto diagnosis = compare_runs({*earlier.facts(), earlier.diagnosis}, {*later.facts(), later.diagnosis});
  if (const auto& end = later.groups.front().time; end && end < earlier.groups.front().time)
    diagnosis.notes.emplace_back("By their clocks, the run given as OLD came after NEW. Are they the wrong way round?");
  return {.command = "report", .diagnosis = std::move(diagnosis)};
}

}  // namespace ddpdoctor
