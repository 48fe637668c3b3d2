#include "diagnosis/job/rules.h"
#include "diagnosis/launch/rules.h"
#include "diagnosis/logs/explanation.h"
#include "diagnosis/secrets/secrets.h"

namespace ddpdoctor {
namespace {

std::string launcher_title(const Launch& launch) {
  if (launch.is_fanned_out() || launch.tool == Tool::deepspeed) return "DeepSpeed's launcher";
  if (launch.tool == Tool::accelerate) return "accelerate";
  return launch.is_torchrun() ? "torchrun" : "the job's Python";
}

bool has_changes(const Finding& finding) { return !finding.fix.env.empty() || !finding.fix.flags.empty(); }

bool is_live_job(const std::optional<StoreTrial>& store, const Launch& launch) {
  if (!store || !store->port.holder || launch.launcher == Launcher::alone) return false;
  const auto& holder = *store->port.holder;
  return holder.listening && (holder.clients > 0 || (holder.is_torchrun && !holder.orphaned));
}

std::string_view step_text(RehearsalStep step) {
  constexpr std::array<std::string_view, 6> texts{"",
                                                  "before it started a rank",
                                                  "while the ranks imported PyTorch",
                                                  "in init_process_group",
                                                  "in the first allreduce",
                                                  "after the allreduce"};
  return texts.at(static_cast<std::size_t>(step));
}

// A launcher's summary comes after the error that caused it.
std::string telling_line(const std::string& log) {
  const auto lines = split(without_secrets(log), '\n');
  const auto* error = first_where(lines, [](const std::string& line) {
    return line.find("Error: ") != std::string::npos && line.find("ChildFailedError") == std::string::npos;
  });
  const auto line = error != nullptr ? std::string(trim(*error)) : last_line(join(lines, "\n"));
  return line.substr(0, 300);
}

// Of these members, those that got least far: the others may only have lost them.
Finding setback_of(const ClusterFacts& facts, const Positions& members, std::string_view verb) {
  const auto& parts = facts.rehearsal->parts;
  const auto step_of = [&](Position i) { return parts[i].step; };
  const auto step = step_of(std::ranges::min(members, {}, step_of));
  const auto first = those(members, [&](Position i) { return step_of(i) == step; });
  const bool had_fixes = !std::ranges::all_of(facts.rehearsal->fixes, &Changes::empty);
  Finding finding{.code = Code::rehearsal_failed,
                  .nodes = names_at(facts.roster, first),
                  .summary = fmt::format("In a rehearsal{}, {} {} {}", had_fixes ? " with those fixes" : "",
                                         launcher_title(facts.roster[first.front()].launch), verb, step_text(step)),
                  .fix = {.text = "Read the quoted error. ddpdoctor's own tests passed and your script was not run, so "
                                  "the cause lies in the launcher's settings, a variable or the installation."},
                  .is_about_pytorch = true,
                  .is_undetermined = first.size() > 1};
  for (const auto i : first) {
    const auto line =
        parts[i].log.empty() ? (parts[i].exit.empty() ? "" : "it " + parts[i].exit) : telling_line(parts[i].log);
    if (!line.empty() && finding.evidence.size() < most_evidence)
      add_unique(finding.evidence, fmt::format("{}: {}", facts.roster[i].node, line));
  }
  return finding;
}

Finding timeout_of(const ClusterFacts& facts, const Positions& members) {
  auto finding = setback_of(facts, members, fmt::format("ran out of time ({})", duration_text(facts.rehearsal->took)));
  const auto has_begun_to_meet = [&](Position i) { return facts.rehearsal->parts[i].step >= RehearsalStep::joining; };
  if (std::ranges::all_of(members, has_begun_to_meet)) return finding;
  auto untested = not_tested(finding.summary, "If PyTorch is only slow to load there, raise --timeout.", finding.nodes);
  untested.evidence = std::move(finding.evidence);
  return untested;
}

}  // namespace

StageSummary obstacle_to_rehearsal(const ClusterFacts& facts, const Findings& findings) {
  const auto& roster = facts.roster;
  const auto any_launch = [&](const auto& holds) { return std::ranges::any_of(roster, holds, &Member::launch); };
  const bool has_command = any_launch([](const Launch& launch) { return launch.tool != Tool::none; });
  const auto because = [&](std::string reason) { return StageSummary{false, std::move(reason), has_command}; };
  if (any_launch([](const Launch& launch) { return launch.job_test == JobTest::environment; }))
    return not_needed("switched off by --no-rehearsal");
  if (any_launch([](const Launch& launch) { return launch.under_agent || launch.spares_job_port(); }))
    return not_needed("torchrun has started these doctors");
  if (any_launch([](const Launch& launch) { return launch.job_test == JobTest::none; }))
    return because("needs the command, or --python, on every node");
  if (expected_count(roster) ? !has_quorum(roster) : roster.size() == 1) return because("needs every node");
  if (is_live_job(facts.exam.store, facts.launch())) return because("a live job holds the port");
  const auto is_unknown = [](const Launch& launch) {
    return std::ranges::count(launch.problems, Flaw::not_understood, &LaunchProblem::flaw) > 0;
  };
  if (any_launch(is_unknown) || !untested_backend(roster).empty())
    return because("needs settings that the doctor can test");
  const auto is_in_the_way = [](const Finding& each) {
    return each.is_error() && each.stage != Stage::rehearsal && !has_changes(each);
  };
  if (std::ranges::any_of(findings, is_in_the_way)) return because("needs the errors to be fixed first");
  const auto& views = facts.job.members;
  const auto is_ready = [](const JobView& view) {
    return view.unfinished.empty() && !view.python.torch_version.empty();
  };
  const bool is_import_stuck = std::ranges::any_of(facts.exam.torch, &TorchView::timed_out);
  if (views.empty() || is_import_stuck || !std::ranges::all_of(views, is_ready))
    return because("needs PyTorch on every node");
  return {};
}

Changes changes_to_rehearse(const Findings& findings, const std::string& node) {
  Changes all;
  for (const auto& finding : findings) {
    for (const auto* by_node : {&finding.fix.env, &finding.fix.flags}) {
      if (!finding.is_error() || !by_node->contains(node)) continue;
      for (const auto& [setting, value] : by_node->at(node)) all[setting] = value;
    }
  }
  return all;
}

Findings rehearsal_findings(const ClusterFacts& facts) {
  if (!facts.rehearsal || facts.rehearsal->has_passed()) return {};
  const auto& parts = facts.rehearsal->parts;
  Findings findings;
  add_for_each_member(findings, facts.roster, [&](Position i) -> std::optional<Finding> {
    if (parts[i].step != RehearsalStep::declined) return std::nullopt;
    return not_tested(
        "The launch could not be rehearsed: " + parts[i].exit,
        "Make the changes above, if there are any, and give it a TMPDIR that can be written. Or add --no-rehearsal.");
  });
  if (!findings.empty()) return findings;
  const auto ended = [&](RehearsalEnd how) {
    return positions_where(facts.roster, [&](Position i) { return parts[i].end == how && !parts[i].has_passed(); });
  };
  if (const auto failed = ended(RehearsalEnd::failed); !failed.empty()) return {setback_of(facts, failed, "failed")};
  if (const auto idle = ended(RehearsalEnd::finished); !idle.empty()) return {setback_of(facts, idle, "ended")};
  if (auto late = ended(RehearsalEnd::timed_out); !late.empty()) {
    append(late, ended(RehearsalEnd::stopped));
    return {timeout_of(facts, late)};
  }
  return {{.code = Code::world_size_mismatch,
           .summary = fmt::format("In a rehearsal, {} started {} in all, but they did not form one group",
                                  launcher_title(facts.launch()),
                                  count_of(static_cast<std::size_t>(facts.rehearsal->ranks()), "rank")),
           .fix = {.text = "Give every node the same count of nodes and of processes."},
           .symptom = ""}};
}

void note_rehearsed_fixes(const ClusterFacts& facts, Findings& findings) {
  if (!facts.rehearsal || !facts.rehearsal->has_passed()) return;
  for (auto& finding : findings) {
    const auto differs = [&](Position i) {
      return !std::ranges::includes(facts.rehearsal->fixes[i], changes_to_rehearse({finding}, facts.roster[i].node));
    };
    if (finding.is_error() && has_changes(finding) && positions_where(facts.roster, differs).empty())
      finding.fix.mark_tried(rehearsal_proof(facts));
  }
}

void name_cause_of_rehearsal(const ClusterFacts& facts, LogFacts logs, Findings& findings) {
  const auto failure = std::ranges::find(findings, Code::rehearsal_failed, &Finding::code);
  if (failure == findings.end() || logs.files.empty()) return;
  const auto causes = explain(std::move(logs)).diagnosis.findings;
  // These only say that a rank failed, and would send the user to a script that was not run.
  const auto says_no_more = {Code::rank_exception, Code::peer_died, Code::rank_stalled, Code::missing_ranks};
  if (causes.empty() || !causes.front().is_error() || contains(says_no_more, causes.front().code)) return;
  const auto& cause = causes.front();
  const auto known = node_names(facts.roster);
  if (auto nodes = those(cause.nodes, [&](const auto& node) { return contains(known, node); }); !nodes.empty())
    failure->nodes = std::move(nodes);
  failure->code = cause.code;
  failure->summary += ". " + cause.summary;
  failure->evidence = cause.evidence;
  failure->fix = {.text = cause.fix.text, .commands = cause.fix.commands};
  failure->symptom = "";
}

std::string rehearsal_proof(const ClusterFacts& facts) {
  const auto& rehearsal = facts.rehearsal.value();
  return fmt::format("{} ran an allreduce on {} over {}", launcher_title(facts.launch()),
                     count_of(static_cast<std::size_t>(rehearsal.ranks()), "rank"), title_of(rehearsal.backend));
}

StageSummary rehearsal_stage(const ClusterFacts& facts, const Findings& findings) {
  const auto& rehearsal = facts.rehearsal;
  if (!rehearsal) {
    const auto obstacle = obstacle_to_rehearsal(facts, findings);
    return obstacle.detail.empty() ? skipped("not reached") : obstacle;
  }
  if (!rehearsal->has_passed()) {
    const auto passed = positions_where(facts.roster, [&](Position i) { return rehearsal->parts[i].has_passed(); });
    return {.detail = fmt::format("it passed on {} of {}", names_at(facts.roster, passed).size(),
                                  count_of(node_names(facts.roster).size(), "node")),
            .says_enough = true};
  }
  const bool had_fixes = !std::ranges::all_of(rehearsal->fixes, &Changes::empty);
  return {true, fmt::format("{}{}, in {}", had_fixes ? "with the fixes below, " : "", rehearsal_proof(facts),
                            duration_text(rehearsal->took))};
}

}  // namespace ddpdoctor
