#include "diagnosis/job/rules.h"

namespace ddpdoctor {
namespace {

bool has_answered(const JobView& view) { return !view.python.version.empty(); }
bool has_pytorch(const JobView& view) { return !view.python.torch_version.empty(); }

// What makes the job fail on this member, whatever the others have.
std::optional<Finding> lack_of(const ClusterFacts& facts, Position member) {
  const auto& views = facts.job.members;
  const auto& view = views[member];
  const auto& node = facts.roster[member].node;
  const auto is_anywhere = [&](const auto& holds) { return std::ranges::any_of(views, holds); };
  if (!view.unfinished.empty()) {
    return not_tested(fmt::format("The doctor got no answer in time from {}", view.unfinished),
                      "Check whether a network file system hangs there. If it is only slow, raise --timeout.");
  }
  // Where PyTorch was imported, the rules for that say so.
  const bool is_judged = !facts.exam.torch.empty() && !facts.exam.torch[member].error.empty();
  if (!view.was_asked || is_judged) return std::nullopt;
  if (!view.error.empty()) {
    return Finding{.code = is_anywhere(has_answered) ? Code::environment_mismatch : Code::path_missing,
                   .summary = "The job's command can't be started",
                   .evidence = {fmt::format("{}: {}", node, view.error)},
                   .fix = {.text = "Activate the job's environment in the shell that runs this, or install it there."},
                   .symptom = ""};
  }
  if (!has_answered(view)) return std::nullopt;
  const auto& python = view.python;
  if (has_pytorch(view) && python.absent_modules.empty()) return std::nullopt;
  const auto what = has_pytorch(view) ? list_of(python.absent_modules) : "PyTorch";
  return Finding{.code = is_anywhere(has_pytorch) ? Code::environment_mismatch : Code::backend_unavailable,
                 .summary = fmt::format("The job's Python lacks {}", what),
                 .evidence = {fmt::format("{}: Python {} at {}", node, python.version, shown(python.executable))},
                 .fix = {.text = "Install what it lacks there, or start the job with the interpreter that has it."},
                 .symptom = "a ModuleNotFoundError"};
}

Finding unless_installed_first(Finding finding, const Launch& launch) {
  if (!launch.installs_first || !finding.is_error()) return finding;
  auto untested = not_tested(finding.summary + ", and the doctor keeps uv from installing anything",
                             "Run `uv sync` there, and then run this check again.");
  untested.evidence = std::move(finding.evidence);
  return untested;
}

using Values = std::vector<std::optional<std::string>>;

// One finding for each set of nodes that stands out, however many things it differs in.
class Differences {
 public:
  explicit Differences(const ClusterFacts& facts) : roster_(facts.roster), views_(facts.job.members) {}

  void compare(const std::string& what, const std::function<std::optional<std::string>(const PythonView&)>& value) {
    Values values;
    for (const auto& view : views_) {
      const bool takes_part = has_pytorch(view) && view.python.absent_modules.empty();
      values.push_back(takes_part ? value(view.python) : std::nullopt);
    }
    const auto [usual, odd] = disagreement(values, values.front().value_or(""));
    if (odd.empty()) return;
    std::map<std::string, Positions> by_value;
    for (const auto i : odd) by_value[values[i].value_or("")].push_back(i);
    auto& found = by_nodes_[names_at(roster_, odd)];
    found.things.push_back(what);
    for (const auto& [own, members] : by_value) {
      found.evidence.push_back(
          fmt::format("{} is {} on {}, but {} elsewhere", what, own, host_list(names_at(roster_, members)), usual));
    }
  }

  Findings findings() const {
    Findings all;
    for (const auto& [nodes, found] : by_nodes_) {
      all.push_back(
          {.code = Code::environment_mismatch,
           .severity = Severity::warning,
           .nodes = nodes,
           .summary = fmt::format("{} {} from the other nodes in {}", host_list(nodes),
                                  nodes.size() == 1 ? "differs" : "differ", list_of(found.things)),
           .evidence = found.evidence,
           .fix = {.text = "Give every node the same versions and files, for example from a folder that they share. "
                           "Ranks that run different code can hang or drift apart long after the start."},
           .later_stages = contains(found.things, "PyTorch") ? std::vector{Stage::support} : std::vector<Stage>{},
           .is_undetermined = 2 * nodes.size() >= node_names(roster_).size()});
    }
    return all;
  }

 private:
  struct Found {
    Strings things;
    Strings evidence;
  };

  const Roster& roster_;
  const std::vector<JobView>& views_;
  std::map<Strings, Found> by_nodes_;
};

// Beside PyTorch: the launcher, and what the script imports.
std::set<std::string> related_packages(const ClusterFacts& facts) {
  std::set<std::string> names;
  for (const auto& member : facts.roster) {
    if (member.launch.tool > Tool::torchrun) names.emplace(name_of(member.launch.tool));
  }
  for (const auto& view : facts.job.members) names.insert(view.python.imported.begin(), view.python.imported.end());
  std::erase_if(names, [&](const std::string& name) { return name == "torch" || facts.job.everywhere.contains(name); });
  return names;
}

Findings difference_findings_of(const ClusterFacts& facts) {
  Differences differences(facts);
  differences.compare("PyTorch", &PythonView::torch_version);
  differences.compare("Python",
                      [](const PythonView& python) { return python.version.substr(0, python.version.rfind('.')); });
  differences.compare("the script's SHA-256", [](const PythonView& python) {
    return python.script_state != ScriptState::found || python.script_hash.empty()
               ? std::nullopt
               : std::optional(python.script_hash.substr(0, 12));
  });
  for (const auto& name : related_packages(facts)) {
    differences.compare(name, [&](const PythonView& python) {
      return python.packages.contains(name) ? python.packages.at(name) : "absent";
    });
  }
  return differences.findings();
}

std::optional<Finding> other_ranks_of(const ClusterFacts& facts, Position member) {
  const auto& ranks = facts.job.members[member].other_ranks;
  if (ranks.empty()) return std::nullopt;
  Finding finding{.code = Code::orphan_process,
                  .severity = Severity::info,
                  .summary = std::ranges::all_of(ranks, &JobProcess::is_orphan)
                                 ? "Ranks of an earlier job are left over, without their launcher"
                                 : "Ranks of another job are running: a live one, or an earlier one that never ended",
                  .fix = {.text = "They keep their memory, GPUs and ports. `ddpdoctor ps` shows what they are doing; "
                                  "if they are yours and no longer needed, kill them by pid."}};
  for (const auto& rank : ranks) {
    finding.evidence.push_back(fmt::format("{}: pid {} ({}), started {} ago", facts.roster[member].node, rank.pid,
                                           rank.command, duration_text(rank.age)));
  }
  return finding;
}

}  // namespace

Findings environment_findings(const ClusterFacts& facts) {
  if (facts.job.members.empty()) return {};
  Findings findings;
  add_for_each_member(findings, facts.roster, [&](Position i) {
    const auto lack = lack_of(facts, i);
    return lack ? std::optional(unless_installed_first(*lack, facts.roster[i].launch)) : std::nullopt;
  });
  append(findings, difference_findings_of(facts));
  add_for_each_member(findings, facts.roster, [&](Position i) { return other_ranks_of(facts, i); });
  for (auto& finding : findings) finding.is_about_pytorch = true;
  return findings;
}

StageSummary environment_stage(const ClusterFacts& facts) {
  const auto& views = facts.job.members;
  if (views.empty()) return skipped("not reached");
  if (const auto unasked = positions_where(facts.roster, [&](Position i) { return !views[i].was_asked; });
      !unasked.empty()) {
    const bool has_command =
        std::ranges::any_of(facts.roster, [](const Member& each) { return each.launch.tool != Tool::none; });
    return {false, host_list(names_at(facts.roster, unasked)) + " had no command and no --python", has_command};
  }
  Strings parts;
  const auto add = [&](std::string_view title, std::string PythonView::* field) {
    Strings values;
    for (const auto& view : views) {
      if (!(view.python.*field).empty()) add_unique(values, view.python.*field);
    }
    if (!values.empty())
      parts.push_back(
          fmt::format("{} {}", title, join(values.size() > 3 ? Strings{"in several versions"} : values, " or ")));
  };
  add("Python", &PythonView::version);
  add("PyTorch", &PythonView::torch_version);
  add("NCCL", &PythonView::nccl_version);
  if (parts.empty()) return skipped("no interpreter answered");
  std::set<std::string> unequal;
  for (const auto& view : views) {
    for (const auto& package : view.python.packages) unequal.insert(package.first);
  }
  const auto alike =
      count_of(facts.job.everywhere.size(), "package") + (views.size() > 1 ? " the same on all nodes" : "");
  return {true, fmt::format("{}; {}{}", join(parts, ", "), alike,
                            unequal.empty() ? "" : ", but not " + list_of({unequal.begin(), unequal.end()}, 3))};
}

}  // namespace ddpdoctor
