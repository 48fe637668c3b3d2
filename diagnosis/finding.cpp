#include "diagnosis/finding.h"

#include <algorithm>

#include <fmt/format.h>

#include "system/text/phrases.h"

namespace ddpdoctor {

void Fix::change(const std::string& node, const std::string& setting, std::optional<std::string> value) {
  // Setting names come from peers, so anything but a known variable stays out of what users source.
  (contains(reported_variables(), setting) ? env : flags)[node][setting] = std::move(value);
  tried.clear();
  verified = false;
}

void Fix::mark_tried(std::string what_passed) {
  tried = std::move(what_passed);
  verified = flags.empty() && !env.empty();
}

void Fix::merge(const Fix& other) {
  bool is_tried = !tried.empty() && !other.tried.empty();
  const auto take = [&](auto& own, const auto& others) {
    for (const auto& [node, changes] : others) {
      for (const auto& [setting, value] : changes) {
        if (own[node].try_emplace(setting, value).first->second != value) is_tried = false;
      }
    }
  };
  take(env, other.env);
  take(flags, other.flags);
  verified = is_tried && verified && other.verified;
  if (!is_tried) tried.clear();
}

std::string Finding::shows_as() const {
  return severity == Severity::error ? symptom.value_or(std::string(entry_for(code).symptom)) : "";
}

Strings names_at(const Roster& roster, Positions positions) {
  std::ranges::sort(positions);
  Strings names;
  std::set<std::string_view> seen;
  for (const auto i : positions) {
    if (seen.insert(roster.at(i).node).second) names.push_back(roster[i].node);
  }
  return names;
}

std::set<std::string> nodes_with_errors(const Findings& findings) {
  std::set<std::string> nodes;
  for (const auto& finding : findings) {
    if (finding.is_error()) nodes.insert(finding.nodes.begin(), finding.nodes.end());
  }
  return nodes;
}

bool Finding::covers(const Finding& other) const {
  if (code != other.code || severity > other.severity) return false;
  const std::set named(nodes.begin(), nodes.end());
  return std::ranges::all_of(other.nodes, [&](const std::string& node) { return named.contains(node); });
}

Finding not_tested(std::string summary, std::string advice, Strings nodes) {
  return {.code = Code::not_tested,
          .severity = Severity::warning,
          .nodes = std::move(nodes),
          .summary = std::move(summary),
          .fix = {.text = std::move(advice)},
          .is_undetermined = true};
}

void add_at(Stage stage, Findings found, Findings& findings) {
  for (auto& finding : found) finding.stage = stage;
  append(findings, std::move(found));
}

std::string addresses_text(const std::vector<IpAddress>& addresses) {
  Strings texts;
  for (const auto& address : addresses) texts.push_back(address.text());
  return texts.empty() ? "nothing" : list_of(texts);
}

std::string lookup_text(const std::string& node, const Lookup& lookup) {
  auto text = lookup.addresses.empty()
                  ? fmt::format("{} can't resolve {}: {}", node, shown(lookup.name), lookup.error)
                  : fmt::format("{} resolves {} to {}", node, shown(lookup.name), addresses_text(lookup.addresses));
  const auto parts = split(lookup.name, '.');
  if (IpAddress::parse(lookup.name) || !std::ranges::all_of(parts, all_digits)) return text;
  const bool octal = std::ranges::any_of(parts, [](const std::string& p) { return p.size() > 1 && p[0] == '0'; });
  return text + (octal ? " (a leading zero makes a number octal)" : " (a name of digits is read as an address)");
}

}  // namespace ddpdoctor
