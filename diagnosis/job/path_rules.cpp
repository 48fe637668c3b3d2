#include "diagnosis/job/rules.h"

namespace ddpdoctor {
namespace {

std::optional<Finding> script_finding(const ClusterFacts& facts, Position member) {
  const auto& views = facts.job.members;
  const auto& [script, python] = std::tie(views[member].script, views[member].python);
  if (python.script_state == ScriptState::broken) {
    return Finding{.code = Code::invalid_file,
                   .summary = fmt::format("Python {} can't run the script {}: {}", python.version, shown(script),
                                          python.script_error),
                   .fix = {.text = "Correct the script, or run it with the Python that it was written for."}};
  }
  if (python.script_state != ScriptState::absent) return std::nullopt;
  const bool is_elsewhere =
      std::ranges::any_of(views, [](const JobView& view) { return view.python.script_state == ScriptState::found; });
  // After the doctor's own flags, a name that no node has may only stand for the script.
  const bool is_meant = is_elsewhere || facts.roster[member].launch.tool != Tool::none;
  return Finding{.code = Code::path_missing,
                 .severity = is_meant ? Severity::error : Severity::warning,
                 .summary = fmt::format("The script {} is missing{}", shown(script),
                                        is_elsewhere ? ", although other nodes have it" : ""),
                 .fix = {.text = is_elsewhere ? "Copy it there, or start the job from a folder that the nodes share."
                                              : "Correct its name, or start the job from its folder."}};
}

// One argument, on the members that were given it.
struct Argument {
  std::string flag;
  std::string path;  // empty unless some member knows it for one
  Positions having;
  Positions with_empty_folder;
  Positions lacking;
};

std::vector<Argument> arguments_of(const ClusterFacts& facts) {
  std::map<std::string, Argument> by_mark;
  for (Position i = 0; i < facts.job.members.size(); ++i) {
    for (const auto& view : facts.job.members[i].paths) {
      auto& argument = by_mark[view.mark.empty() ? view.path : view.mark];  // a saved report has no marks
      if (!view.path.empty()) std::tie(argument.flag, argument.path) = std::tie(view.flag, view.path);
      (!view.exists           ? argument.lacking
       : view.is_empty_folder ? argument.with_empty_folder
                              : argument.having)
          .push_back(i);
    }
  }
  std::vector<Argument> arguments;
  for (auto& [mark, argument] : by_mark) {
    if (!argument.path.empty()) arguments.push_back(std::move(argument));
  }
  return arguments;
}

// Never an error: the script may download it, or read it on one rank only.
std::optional<Finding> argument_finding(const Roster& roster, const Argument& argument) {
  const bool is_input = role_of_flag(argument.flag) == PathRole::input;
  auto without = argument.lacking;
  // That is how a mount point looks without its file system.
  if (is_input && !argument.having.empty()) append(without, argument.with_empty_folder);
  if (without.empty() || (!is_input && argument.having.empty())) return std::nullopt;
  const auto nodes = names_at(roster, without);
  const auto others = names_at(roster, argument.having);
  const bool may_be_output = !is_input && others == Strings{roster.front().node};
  return Finding{
      .code = Code::path_missing,
      .severity = may_be_output ? Severity::info : Severity::warning,
      .nodes = nodes,
      .summary = fmt::format("{}{} is {} on {}{}", shown(argument.path),
                             argument.flag.empty() ? "" : fmt::format(" ({})", argument.flag),
                             argument.lacking.empty()      ? "an empty folder"
                             : without == argument.lacking ? "missing"
                                                           : "missing or empty",
                             host_list(nodes), others.empty() ? "" : ", but not on " + host_list(others)),
      .fix = {.text = "If the job reads it there, copy or mount it. If the job creates it, you can ignore this."}};
}

}  // namespace

Findings job_path_findings(const ClusterFacts& facts) {
  if (facts.job.members.empty()) return {};
  Findings findings;
  add_for_each_member(findings, facts.roster, [&](Position i) { return script_finding(facts, i); });
  for (const auto& argument : arguments_of(facts)) {
    if (auto finding = argument_finding(facts.roster, argument)) findings.push_back(std::move(*finding));
  }
  for (auto& finding : findings) finding.is_about_pytorch = true;
  return findings;
}

Findings launcher_file_findings(const ClusterFacts& facts) {
  Findings findings;
  for (const auto& member : facts.roster) {
    const auto& launch = member.launch;
    for (const auto& [flaw, path, detail, advice] : launch.file_problems) {
      add_or_join(findings, {.code = flaw == FileFlaw::misread ? Code::invalid_file : Code::path_missing,
                             .severity = flaw == FileFlaw::passed_over ? Severity::warning : Severity::error,
                             // DeepSpeed's files are on the machine that starts the others.
                             .nodes = launch.is_fanned_out() ? Strings{} : Strings{member.node},
                             .summary = fmt::format("{} {}", shown(path), detail),
                             .fix = {.text = advice},
                             .symptom = ""});
    }
  }
  return findings;
}

}  // namespace ddpdoctor
