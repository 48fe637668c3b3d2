
#include <fmt/format.h>

#include "report/formats.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// Where hostnames are shared, a hardware address that none of the namesakes has tells this node apart.
std::string test_for(const Roster& roster, const Member& member) {
  auto test = fmt::format("[ \"$(uname -n)\" = {} ]", shell_word(member.host.hostname));
  Strings others;
  for (const auto& other : roster) {
    if (other.host.hostname != member.host.hostname || other.node == member.node) continue;
    others.emplace_back();
    for (const auto& interface : other.host.interfaces) others.push_back(interface.mac);
  }
  if (others.empty()) return test;
  const auto* own =
      first_where(member.host.interfaces, [&](const Interface& each) { return !contains(others, each.mac); });
  if (own == nullptr) return "false";
  return fmt::format("{} && grep -qsxF -e {} /sys/class/net/*/address", test, shell_word(own->mac));
}

}  // namespace

std::string shell_commands(const Changes& changes) {
  Strings commands;
  for (const auto& [name, value] : changes) {
    commands.push_back(value ? fmt::format("export {}={}", name, shell_word(*value)) : "unset " + name);
  }
  return join(commands, "; ");
}

std::string env_script(const Roster& roster, const Findings& findings) {
  std::string script = "# Written by ddpdoctor check. Source it on every node, in the shell that starts the job.\n";
  std::map<std::string, Changes> by_node;
  const auto included = those(findings, [](const Finding& finding) { return finding.severity != Severity::info; });
  for (const auto& finding : included) {
    for (const auto& [node, changes] : finding.fix.env) {
      for (const auto& [name, value] : changes) by_node[node][name] = value;
    }
  }
  // Where two fixes give one variable different values, the script has only the later.
  const auto is_kept = [&](const auto& of_node) {
    return std::ranges::includes(by_node[of_node.first], of_node.second);
  };
  for (const auto& finding : included) {
    const auto& fix = finding.fix;
    const auto* state = fix.env.empty()         ? "not fixed here; see the report"
                        : !fix.flags.empty()    ? "a flag must change too; see the report"
                        : !fix.env_file.empty() ? "DeepSpeed's ranks get this only if it is the --venv_script"
                        : fix.verified && std::ranges::all_of(fix.env, is_kept) ? "fixed here, and tried"
                                                                                : "fixed here, but not tried";
    script += fmt::format("# {}: {}\n", entry_for(finding.code).id, state);
  }
  if (by_node.empty()) return script + "# No variable needs to change.\n";
  for (const auto& member : roster) {
    const auto changes = by_node.extract(member.node);
    if (changes)
      script += fmt::format("if {}; then {}; fi\n", test_for(roster, member), shell_commands(changes.mapped()));
  }
  return script;
}

}  // namespace ddpdoctor
