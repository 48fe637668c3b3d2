#include "diagnosis/ignoring.h"

#include <algorithm>
#include <utility>

namespace ddpdoctor {

Strings codes_ignored_by_all(const Roster& roster) {
  auto codes = roster.front().launch.ignored_codes;
  for (const auto& member : roster)
    std::erase_if(codes, [&](const std::string& code) { return !contains(member.launch.ignored_codes, code); });
  return codes;
}

void ignore(Findings& findings, const Strings& codes) {
  for (auto& finding : findings) {
    if (finding.severity == Severity::info || !contains(codes, entry_for(finding.code).id)) continue;
    finding.evidence.insert(finding.evidence.begin(), finding.is_error() ? "Without --ignore, this is an error"
                                                                         : "Without --ignore, this is a warning");
    finding.ignored_as = std::exchange(finding.severity, Severity::info);
  }
  std::ranges::stable_sort(findings, {}, &Finding::severity);
}

void ignore(Diagnosis& diagnosis, const Strings& codes) {
  auto findings = diagnosis.findings;
  ignore(findings, codes);
  if (std::ranges::none_of(findings, [](const Finding& each) { return each.ignored_as.has_value(); })) return;
  for (auto& stage : diagnosis.stages) {
    const auto* gravest = first_where(findings, [&](const Finding& each) { return each.trips(stage.name); });
    if (gravest == nullptr || gravest->is_error()) continue;
    const auto was_ignored = [&](const Finding& each) { return each.trips(stage.name) && is_ignored_error(each); };
    if (std::ranges::any_of(findings, was_ignored)) stage.status = Status::skipped;
    if (stage.status == Status::warn && gravest->severity == Severity::info) stage.status = Status::pass;
  }
  const auto gap = diagnosis.verdict == Verdict::incomplete          ? diagnosis.summary
                   : std::ranges::any_of(findings, is_ignored_error) ? "an ignored error may hide others"
                                                                     : "";
  diagnosis.findings = std::move(findings);
  conclude(diagnosis, gap, "no error was found");
}

bool is_ignored_error(const Finding& finding) { return finding.ignored_as == Severity::error; }

}  // namespace ddpdoctor
