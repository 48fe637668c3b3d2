

#include "diagnosis/nccl/rules.h"

namespace ddpdoctor {
namespace {

Finding warning(std::string summary, Strings evidence, std::string advice) {
  return {.code = Code::nccl_config,
          .severity = Severity::warning,
          .summary = std::move(summary),
          .evidence = std::move(evidence),
          .fix = {.text = std::move(advice)}};
}

std::optional<Finding> flawed_file(const std::string& node, const NcclView& view) {
  Strings evidence;
  for (const auto& [file, line, variable, flaw] : view.flaws) {
    // The finding that its interface is not found says so already.
    if (variable == "NCCL_SOCKET_IFNAME" && view.settings.has(variable) && !view.bootstrap()) continue;
    evidence.push_back(line == 0 ? fmt::format("{}: {} {}", node, file, flaw)
                                 : fmt::format("{}: {}:{}: {} {}", node, file, line, variable, flaw));
  }
  if (evidence.empty()) return std::nullopt;
  return warning("NCCL won't read its conf file as intended", evidence,
                 "Write each line as NAME=value, with no export, spaces, quotes or comment, and save it as plain text "
                 "with Unix line endings.");
}

std::optional<Finding> misread_values(const std::string& node, const NcclView& view) {
  const auto& settings = view.settings;
  Strings evidence;
  const auto add = [&](const std::string& name, std::string_view fate) {
    // A value that a flawed line spoilt is that line's fault.
    const auto& setting = settings.values.at(name);
    const auto is_its_line = [&](const ConfFlaw& flaw) {
      return flaw.file == setting.file && flaw.line == setting.line;
    };
    if (std::ranges::none_of(view.flaws, is_its_line))
      evidence.push_back(fmt::format("{}: {} {}", node, settings.describe(name), fate));
  };
  for (const auto* name :
       {"NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE", "NCCL_IB_DISABLE", "NCCL_IB_GID_INDEX", "NCCL_IB_ROCE_VERSION_NUM"}) {
    const auto text = std::string(trim(settings.text(name)));
    if (text.empty() || std::isdigit(static_cast<unsigned char>(text.front())) != 0 || text.front() == '-') continue;
    add(name, fmt::format("is not a number, and counts as {}", settings.number(name)));
  }
  for (const auto* name : {"NCCL_SOCKET_FAMILY", "NCCL_IB_ADDR_FAMILY"}) {
    if (!is_one_of<std::string>(settings.text(name), {"", "AF_INET", "AF_INET6"}))
      add(name, "is neither AF_INET nor AF_INET6, and is ignored");
  }
  if (settings.text("NCCL_SOCKET_IFNAME").size() == 1) add("NCCL_SOCKET_IFNAME", "has one letter, and is ignored");
  if (evidence.empty()) return std::nullopt;
  return warning("NCCL won't read a setting as intended", evidence, "Correct the value: switches take 1 or 0.");
}

std::optional<Finding> switched_off(const std::string& node, const NcclView& view) {
  Strings evidence;
  for (const auto* name : {"NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE"}) {
    if (view.settings.number(name) == 1)
      evidence.push_back(fmt::format("{} has {}", node, view.settings.describe(name)));
  }
  if (view.settings.has_no_p2p() && view.settings.number("NCCL_P2P_DISABLE") != 1)
    evidence.push_back(fmt::format("{} has {}", node, view.settings.describe("NCCL_P2P_LEVEL")));
  if (evidence.empty()) return std::nullopt;
  return warning("A fast path between local GPUs is switched off", evidence,
                 "Unless that setting works around a known fault, remove it and run the check again.");
}

std::optional<Finding> fixed_root(const std::string& node, const NcclView& view) {
  if (!view.settings.has("NCCL_COMM_ID") || !view.bootstrap()) return std::nullopt;
  return warning(
      "NCCL_COMM_ID overrules NCCL_SOCKET_IFNAME, and makes every process group meet at one address and port",
      {fmt::format("{} has {}", node, view.settings.describe("NCCL_COMM_ID"))},
      "Remove it: PyTorch passes NCCL's id through its store.");
}

}  // namespace

Findings nccl_setting_findings(const ClusterFacts& facts) {
  const auto& [roster, views] = std::tie(facts.roster, facts.exam.nccl);
  if (views.empty() || !uses_nccl(roster)) return {};
  std::map<std::string_view, int> ranks_on;
  for (const auto& member : roster) ranks_on[member.node] += member.launch.local_ranks;
  Findings findings;
  for (const auto rule : {flawed_file, misread_values, fixed_root, switched_off}) {
    add_for_each_member(findings, facts.roster, [&](Position i) {
      const auto& node = facts.roster[i].node;
      return rule == switched_off && ranks_on[node] == 1 ? std::nullopt : rule(node, facts.exam.nccl[i]);
    });
  }
  return findings;
}

}  // namespace ddpdoctor
