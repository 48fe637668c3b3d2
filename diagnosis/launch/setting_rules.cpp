#include <functional>

#include "diagnosis/launch/rules.h"

namespace ddpdoctor {
namespace {

using Sightings = std::vector<std::pair<Position, const LaunchProblem*>>;

Code code_for(const LaunchProblem& problem) {
  switch (problem.flaw) {
    case Flaw::bad_url:
      return Code::invalid_init_method;
    case Flaw::stray_characters:
      return Code::master_unresolved;
    case Flaw::harmless_strays:
      return Code::stray_characters;
    default:
      return Code::launch_variable_missing;
  }
}

std::string statement(const LaunchProblem& problem) {
  if (problem.flaw == Flaw::harmless_strays) {
    return fmt::format(
        "{} is {}; PyTorch ignores the white space, but a script with Windows (CRLF) line endings corrupts other "
        "values too",
        problem.setting, shown(problem.value));
  }
  if (problem.flaw != Flaw::unset)
    return fmt::format("{} is {}: {}", problem.setting, shown(problem.value), problem.detail);
  if (problem.detail.empty()) return problem.setting + " is not set";
  return fmt::format("{0} is not set, but {1} is: did you mean {0}?", problem.setting, problem.detail);
}

// What the setting should be on that member: the value that was tried, or else one that the group shows.
std::optional<std::string> right_value(const Roster& roster, Position member, const Changes& tried,
                                       const LaunchProblem& problem) {
  const auto& launch = roster[member].launch;
  const bool is_index = problem.setting == launch.index.name;
  // One variable can't give two processes on a node their ranks.
  if (is_index && std::ranges::count(roster, roster[member].node, &Member::node) > 1) return std::nullopt;
  const auto count = expected_count(roster);
  const bool is_whole_group = roster.size() > 1 && (!count || has_quorum(roster));
  if (!problem.used_instead && !(is_whole_group && (is_index || problem.setting == launch.count.name)))
    return std::nullopt;
  if (tried.contains(problem.setting)) return tried.at(problem.setting);
  if (problem.used_instead) return problem.used_instead;
  return std::to_string(is_index ? repaired_indexes(roster)[member] : count.value_or(static_cast<int>(roster.size())));
}

std::string advice(const Member& member, Code code, const Strings& unknown) {
  if (code == Code::stray_characters) return "Save the launch script with Unix line endings, or remove the spaces.";
  if (unknown.empty()) return "Correct it as follows.";
  if (code == Code::invalid_init_method && contains(unknown, "--init-method")) {
    return "Use env://, tcp://HOST:PORT or file:///PATH.";
  }
  auto text = fmt::format("Give {} a valid value.", list_of(unknown));
  if (contains(unknown, "RANK") || contains(unknown, "WORLD_SIZE")) {
    text =
        "Start the job with torchrun, which sets the variables for each process. Without a launcher, give every "
        "process its own rank, counted from 0, and the number of processes as the world size.";
    if (member.launch.init_method.starts_with("tcp:") || member.launch.init_method.starts_with("file:"))
      text +=
          " With this URL, PyTorch reads no variables: pass them as rank= and world_size=, here as --rank and "
          "--world-size.";
  }
  if (contains(unknown, "MASTER_ADDR")) text += " " + master_advice(member);
  return text;
}

Finding problem_finding(const ClusterFacts& facts, Code code, const Sightings& sightings) {
  const auto& roster = facts.roster;
  Finding finding{.code = code, .severity = code == Code::stray_characters ? Severity::info : Severity::error};
  Positions members;
  Strings statements;
  Strings unknown;
  Strings own_advice;
  bool is_as_tried = true;
  std::map<std::string, Positions> members_by_statement;
  for (const auto& [member, problem] : sightings) {
    members.push_back(member);
    auto& same = members_by_statement[statement(*problem)];
    if (same.empty()) statements.push_back(statement(*problem));
    same.push_back(member);
    const auto tried = settings_as_tried(facts, member);
    const auto value = right_value(roster, member, tried, *problem);
    is_as_tried = is_as_tried && value && tried.contains(problem->setting);
    if (value) {
      finding.fix.change(roster[member].node, problem->setting, value);
    } else if (!problem->advice.empty()) {
      add_unique(own_advice, problem->advice);
    } else {
      add_unique(unknown, problem->setting);
    }
  }
  finding.nodes = names_at(roster, members);
  for (const auto& text : statements) {
    finding.evidence.push_back(fmt::format("{}: {}", host_list(names_at(roster, members_by_statement[text])), text));
  }
  Strings settings;
  for (const auto& sighting : sightings) add_unique(settings, sighting.second->setting);
  finding.summary = statements.size() == 1 ? statements.front()
                                           : fmt::format("{} {} unset or not as PyTorch expects", list_of(settings),
                                                         settings.size() == 1 ? "is" : "are");
  if (statements.size() == 1) finding.evidence.clear();
  if (own_advice.empty() || !unknown.empty()) own_advice.push_back(advice(roster[members.front()], code, unknown));
  finding.fix.text = join(own_advice, " ");
  if (is_as_tried) finding.fix.mark_tried(proof_of_launch(facts).value_or(""));
  return finding;
}

std::string rendezvous_kind(const Launch& launch) {
  if (!launch.store_file.empty()) return "a file:// store";
  return launch.launcher == Launcher::torchrun_c10d ? "torchrun's c10d rendezvous" : "a TCP store on rank 0";
}

// Nodes that differ in `value` meet the doctor's group, but never each other in the job.
void require_agreement(const ClusterFacts& facts, Code code, std::string_view what,
                       const std::function<std::optional<std::string>(const Launch&)>& value, Findings& findings) {
  std::vector<std::optional<std::string>> values;
  for (const auto& member : facts.roster) values.push_back(value(member.launch));
  const auto [usual, dissenters] = disagreement(values, values[facts.coordinator].value_or(""));
  if (dissenters.empty()) return;
  const auto nodes = names_at(facts.roster, dissenters);
  findings.push_back(
      {.code = code,
       .nodes = nodes,
       .summary = fmt::format("The {} is {} on {}, but {} elsewhere, so these nodes will wait for each other", what,
                              values[dissenters.front()].value_or(""), host_list(nodes), usual),
       .fix = {.text = fmt::format("Give every node the same {}.", what)}});
}

}  // namespace

Findings setting_findings(const ClusterFacts& facts) {
  Findings findings;
  std::map<Code, Sightings> by_code;
  for (Position i = 0; i < facts.roster.size(); ++i) {
    for (const auto& problem : facts.roster[i].launch.problems) {
      if (problem.flaw == Flaw::not_understood) {
        add_or_join(findings, not_tested(statement(problem), problem.advice, {facts.roster[i].node}));
      } else {
        by_code[code_for(problem)].emplace_back(i, &problem);
      }
    }
  }
  // The URL decides which variables are read at all.
  if (const auto url = by_code.extract(Code::invalid_init_method)) {
    findings.push_back(problem_finding(facts, url.key(), url.mapped()));
  }
  for (const auto& [code, sightings] : by_code) findings.push_back(problem_finding(facts, code, sightings));

  using Value = std::optional<std::string>;
  const auto findings_before = findings.size();
  require_agreement(
      facts, Code::invalid_init_method, "rendezvous method",
      [](const Launch& launch) { return launch.launcher == Launcher::assigned ? Value() : rendezvous_kind(launch); },
      findings);
  const bool meet_alike = findings.size() == findings_before;
  require_agreement(
      facts, Code::missing_ranks, "--rdzv-id",
      [&](const Launch& launch) {
        return meet_alike && launch.is_torchrun() ? shown(launch.rdzv_id.value.empty() ? "none" : launch.rdzv_id.value)
                                                  : Value();
      },
      findings);
  require_agreement(
      facts, Code::backend_unavailable, "back end",
      [](const Launch& launch) {
        // Nodes agree if their tensors go the same way, however they say so.
        const auto names = backends_named(launch);
        if (contains(names, "nccl") && launch.device != "cpu") return Value("nccl");
        return contains(names, "gloo") ? "gloo" : Value();
      },
      findings);
  return findings;
}

}  // namespace ddpdoctor
