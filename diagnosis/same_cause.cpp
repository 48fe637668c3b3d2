

#include "diagnosis/rules.h"

namespace ddpdoctor {
namespace {

// Findings with one code have one cause if this is equal and not empty.
std::string cause_of(const Finding& finding) {
  using enum Code;
  if (finding.is_about_ephemeral_ports) return "a firewall";  // which trips torchrun, Gloo and NCCL alike
  if (finding.code == data_corruption) return "damage";       // the path names the node, and the sweep the element
  const bool can_recur =
      is_one_of(finding.code, {hostname_unresolved, loopback_address, unreachable_address, address_family_mismatch,
                               mtu_black_hole, port_blocked, slow_link, route_mismatch});
  const bool is_of_paths =
      is_one_of(finding.stage, {Stage::addresses, Stage::nccl}) || finding.code == hostname_unresolved;
  return can_recur && is_of_paths ? fmt::format("{} {}", name_of(finding.severity), join(finding.nodes, ",")) : "";
}

bool has_same_cause(const Finding& known, const Finding& next) {
  const auto is_blamed = [&](const std::string& node) { return next.nodes.empty() || contains(next.nodes, node); };
  return known.code == next.code && !known.trips(next.stage) && !cause_of(next).empty() &&
         cause_of(known) == cause_of(next) && std::ranges::all_of(known.nodes, is_blamed);
}

void absorb(Finding& known, const Finding& next) {
  const bool repeats_gloo =
      next.stage == Stage::nccl && known.trips(Stage::addresses) && known.severity == next.severity;
  if (!next.nodes.empty()) known.nodes = next.nodes;
  known.later_stages.push_back(next.stage);
  known.severity = std::min(known.severity, next.severity);
  known.summary += ". " + (repeats_gloo ? "NCCL has the same fault" : next.summary);
  for (const auto& line : next.evidence) add_unique(known.evidence, line);
  auto& fix = known.fix;
  // The path's advice is the better.
  if (next.stage == Stage::bench || (repeats_gloo && next.fix.env.empty() && fix.env.empty())) return;
  fix.text = known.is_about_ephemeral_ports && next.fix.env.empty() ? next.fix.text : fix.text + " " + next.fix.text;
  fix.merge(next.fix);
  if (!fix.tried.empty()) fix.tried += "; " + next.fix.tried;
}

}  // namespace

void add_or_join(Findings& findings, Finding next) {
  if (next.nodes.size() == 1) next.evidence_by_node = {{next.nodes.front(), next.evidence}};
  auto* same = first_where(findings, [&](const Finding& known) {
    return known.code == next.code && known.severity == next.severity && known.summary == next.summary;
  });
  if (same == nullptr) return findings.push_back(std::move(next));
  for (const auto& node : next.nodes) add_unique(same->nodes, node);
  for (const auto& line : next.evidence) add_unique(same->evidence, line);
  for (const auto& [node, lines] : next.evidence_by_node) append(same->evidence_by_node[node], lines);
  same->fix.merge(next.fix);
}

void add_for_each_member(Findings& findings, const Roster& roster,
                         const std::function<std::optional<Finding>(Position)>& rule) {
  for (Position i = 0; i < roster.size(); ++i) {
    auto found = rule(i);
    if (!found) continue;
    found->nodes = {roster[i].node};
    add_or_join(findings, std::move(*found));
  }
}

Findings merged_by_cause(Findings findings) {
  Findings merged;
  for (auto& next : findings) {
    auto* same = first_where(merged, [&](const Finding& known) { return has_same_cause(known, next); });
    same != nullptr ? absorb(*same, next) : merged.push_back(std::move(next));
  }
  return merged;
}

}  // namespace ddpdoctor
