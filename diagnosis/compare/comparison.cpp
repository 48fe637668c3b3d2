#include "diagnosis/compare/comparison.h"

#include <fmt/format.h>

#include "diagnosis/compare/measures.h"
#include "diagnosis/host/node_settings.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// "MTU: 1500, now 9000", for each setting that both runs know.
Strings changes_on(const NodeSettings& before, const NodeSettings& after) {
  Strings changes;
  for (const auto& [name, value, is_variable] : after.settings) {
    const auto was = before.value_of(name);
    if (was != value && (is_variable || !was.empty()))
      changes.push_back(fmt::format("{} was {}, and is now {}", name, was.empty() ? "unset" : was, value));
  }
  for (const auto& [name, value, is_variable] : before.settings) {
    if (is_variable && after.value_of(name).empty())
      changes.push_back(fmt::format("{} was {}, and is now unset", name, value));
  }
  return changes;
}

std::optional<Finding> change_finding(const RunFacts& earlier, const RunFacts& later) {
  std::map<std::string, NodeSettings> before;
  for (auto& each : node_settings(earlier)) before[each.node] = each;
  Finding finding{.code = Code::setting_changed,
                  .severity = Severity::info,
                  .fix = {.text = "Nothing needs fixing if these changes were intended. An unintended change is the "
                                  "first suspect for a new fault or a regression."},
                  .stage = Stage::compare};
  std::map<std::string, Strings> nodes_by_change;
  for (const auto& after : node_settings(later)) {
    const auto known = before.extract(after.node);
    const auto changes = known ? changes_on(known.mapped(), after) : Strings{"only in the later run"};
    for (const auto& change : changes) nodes_by_change[change].push_back(after.node);
    if (!changes.empty()) finding.nodes.push_back(after.node);
  }
  for (const auto& [node, settings] : before) {
    nodes_by_change["only in the earlier run"].push_back(node);
    finding.nodes.push_back(node);
  }
  if (nodes_by_change.empty()) return std::nullopt;
  finding.summary = fmt::format("The set-up differs in {}", count_of(nodes_by_change.size(), "way"));
  for (const auto& [change, nodes] : nodes_by_change)
    finding.evidence.push_back(fmt::format("{}: {}", host_list(nodes), change));
  return finding;
}

// By more than its kind's noise, and by more than the yardstick itself scattered.
bool is_slower(const Measure& measure, const Measure& yardstick) {
  const auto& kind = *yardstick.kind;
  const auto speed = [&](double value) { return kind.is_time ? 1 / std::max(value, 1e-9) : value; };
  return speed(measure.best.value_or(measure.value)) <
             speed(yardstick.best.value_or(yardstick.value)) * kind.noise_share &&
         (!yardstick.worst || speed(measure.best.value_or(measure.value)) < speed(*yardstick.worst));
}

struct Trend {
  std::size_t compared = 0;
  std::size_t unmatched = 0;
  Strings nodes;  // of those that are slower
  Strings slower;
  Strings disturbed;  // slower, while other work ran
  Strings faster;
};

Trend trend_of(const RunFacts& earlier, const RunFacts& later) {
  std::map<std::pair<std::string_view, Labels>, Measure> unmatched;
  for (const auto& each : measures_of(earlier)) {
    if (each.kind->noise_share > 0) unmatched.emplace(std::pair(each.kind->name, each.labels), each);
  }
  Trend trend;
  for (const auto& after : measures_of(later)) {
    const auto known = unmatched.extract({after.kind->name, after.labels});
    if (!known) {
      trend.unmatched += after.kind->noise_share > 0 ? 1U : 0U;
      continue;
    }
    ++trend.compared;
    const auto& before = known.mapped();
    const auto node = value_of(after.labels, "node");
    const auto line = fmt::format("{}{}: {}, now {}", node.empty() ? "" : node + ": ", after.title,
                                  after.kind->text(before.value), after.kind->text(after.value));
    if (is_slower(before, after) && !before.was_disturbed) trend.faster.push_back(line);
    if (!is_slower(after, before)) continue;
    (after.was_disturbed ? trend.disturbed : trend.slower).push_back(line);
    if (!node.empty() && !after.was_disturbed) add_unique(trend.nodes, node);
  }
  trend.unmatched += unmatched.size();
  return trend;
}

Findings trend_findings(const Trend& trend) {
  Findings findings;
  const auto add = [&](const Strings& lines, Severity severity, std::string_view how, std::string advice) {
    if (lines.empty()) return;
    findings.push_back(
        {.code = Code::regression,
         .severity = severity,
         .nodes = severity == Severity::error ? trend.nodes : Strings{},
         .summary = fmt::format("{} of {} fell {}", lines.size(), count_of(trend.compared, "speed"), how),
         .evidence = lines,
         .fix = {.text = std::move(advice)},
         .stage = Stage::compare});
  };
  add(trend.slower, Severity::error, "by more than noise",
      "Run it again to rule out other load, and look at what has changed. `ddpdoctor smoke` names a slow node or "
      "link.");
  add(trend.disturbed, Severity::warning, "while other work was running", "Run it again on idle nodes.");
  return findings;
}

// The errors and warnings of one run that the other lacks.
Findings only_in(const Findings& these, const Findings& others) {
  return those(these, [&](const Finding& finding) {
    const auto covers = [&](const Finding& other) { return other.covers(finding); };
    return finding.severity != Severity::info && std::ranges::none_of(others, covers);
  });
}

Strings notes_on(const JudgedRun& earlier, const JudgedRun& later, const Trend& trend) {
  Strings notes{fmt::format("The earlier run's verdict is {}, and the later run's is {}",
                            name_of(earlier.diagnosis.verdict), name_of(later.diagnosis.verdict))};
  Strings gone;
  for (const auto& finding : only_in(earlier.diagnosis.findings, later.diagnosis.findings))
    gone.emplace_back(trim(fmt::format("{} {}", entry_for(finding.code).id, host_list(finding.nodes))));
  if (!gone.empty()) notes.push_back("No longer found: " + list_of(gone));
  if (!trend.faster.empty()) notes.push_back("Faster: " + list_of(trend.faster, 3));
  if (trend.unmatched > 0) {
    notes.push_back(fmt::format("Not compared, since the other run has no matching node, group, size or model: {}",
                                count_of(trend.unmatched, "speed")));
  }
  return notes;
}

bool share_a_node(const RunFacts& earlier, const RunFacts& later) {
  const auto names = node_names(earlier.roster);
  const std::set known(names.begin(), names.end());
  return std::ranges::any_of(later.roster, [&](const Member& member) { return known.contains(member.node); });
}

// Why finding nothing worse shows nothing; empty where it does.
std::string gap_between(const JudgedRun& earlier, const JudgedRun& later, const Trend& trend) {
  if (later.diagnosis.verdict == Verdict::incomplete) return "the later run is incomplete";
  if (trend.compared > 0) return "";
  if (trend.unmatched > 0) return "the runs have no speed in common";
  const auto command_of = [](const RunFacts& facts) { return facts.launch().command; };
  if (command_of(earlier.facts) != command_of(later.facts)) return "the runs are of different commands";
  if (command_of(later.facts) != "check" && later.diagnosis.verdict == Verdict::fail)
    return "neither run measured a speed";
  return share_a_node(earlier.facts, later.facts) ? "" : "the runs have no node and no speed in common";
}

}  // namespace

Diagnosis compare_runs(const JudgedRun& earlier, const JudgedRun& later) {
  const auto trend = trend_of(earlier.facts, later.facts);
  Diagnosis diagnosis{.findings = only_in(later.diagnosis.findings, earlier.diagnosis.findings),
                      .notes = notes_on(earlier, later, trend)};
  append(diagnosis.findings, trend_findings(trend));
  if (auto changes = change_finding(earlier.facts, later.facts)) diagnosis.findings.push_back(std::move(*changes));
  std::ranges::stable_sort(diagnosis.findings, {}, &Finding::severity);
  conclude(
      diagnosis, gap_between(earlier, later, trend),
      trend.compared == 0 ? "no new error" : "no new error, and no regression in " + count_of(trend.compared, "speed"));
  return diagnosis;
}

}  // namespace ddpdoctor
