#include "diagnosis/judge.h"

#include "diagnosis/bench/rules.h"
#include "diagnosis/gpu/rules.h"
#include "diagnosis/ignoring.h"
#include "diagnosis/job/rules.h"
#include "diagnosis/launch/rules.h"
#include "diagnosis/process/running_jobs.h"
#include "diagnosis/smoke/links.h"
#include "diagnosis/smoke/rules.h"
#include "diagnosis/torch/rules.h"
#include "diagnosis/train/rules.h"

namespace ddpdoctor {
namespace {

// What shows only once the nodes at fault are left out.
void add_new_errors(Findings of_part, Findings& findings) {
  for (auto& next : of_part) {
    const bool is_known = std::ranges::any_of(findings, [&](const Finding& known) {
      return known.code == next.code && known.stage == next.stage &&
             (known.nodes == next.nodes || next.stage == Stage::launch);
    });
    if (next.is_error() && !is_known) findings.push_back(std::move(next));
  }
}

// Where ssh started no doctor at all.
Diagnosis judge_absentees(const RunFacts& facts) {
  const bool was_any_lost = std::ranges::count(facts.absentees, AbsenceReason::lost, &Absentee::why) > 0;
  Diagnosis diagnosis{.verdict = Verdict::fail,
                      .summary = was_any_lost ? "no result came from any host" : "no doctor could be started",
                      .stages = {{Stage::launch, Status::fail,
                                  fmt::format("0 of {} present", count_of(facts.absentees.size(), "node"))}},
                      .findings = absentee_findings(facts)};
  diagnosis.fitness = fitness_of(facts, diagnosis);
  return diagnosis;
}

bool has_tried_pytorch(const RunFacts& facts) {
  const auto& views = facts.exam.torch;
  return !views.empty() && std::ranges::none_of(views, [](const TorchView& torch) { return torch.version.empty(); });
}

bool was_rehearsed(const RunFacts& facts) { return facts.rehearsal && facts.rehearsal->has_passed(); }

std::string summary_of_pass(const RunFacts& facts, const Diagnosis& diagnosis) {
  const auto& launch = facts.launch();
  if (launch.smoke) return "";  // its headline is known only later
  if (!launch.is_check()) return diagnosis.stages.back().detail;
  const auto* trains = facts.training.empty() ? "" : ", and a model converges";
  if (was_rehearsed(facts)) return fmt::format("shown to work: {}{}", rehearsal_proof(facts), trains);
  return fmt::format("{} and communicate over {}{}",
                     has_tried_pytorch(facts) ? "the job can start" : "the ranks can meet",
                     uses_nccl(facts.roster) && !has_only_cpu_pytorch(facts) ? "NCCL and Gloo" : "Gloo", trains);
}

// What a pass says nothing about.
Strings not_looked_at(const RunFacts& facts) {
  const auto& launch = facts.launch();
  auto parts = links_not_looked_at(facts);
  for (const auto stage : launch.smoke ? all_values<SmokeStage>() : std::vector<SmokeStage>{}) {
    if (launch.smoke->has(stage)) continue;
    parts.push_back(stage == SmokeStage::check ? "the support matrix" : fmt::format("the {} stage", name_of(stage)));
  }
  if (launch.smoke && launch.smoke->has(SmokeStage::train) && total_ranks(facts.team().roster) > limits::ranks)
    parts.emplace_back("training");
  if (!uses_cuda(facts.roster) && std::ranges::any_of(facts.roster, has_gpu)) parts.emplace_back("the GPUs");
  if (!why_health_is_unknown(facts).empty()) parts.emplace_back("the GPUs' health");
  if (launch.sweep) return parts;
  const bool has_job = launch.job_test != JobTest::none;
  if (!has_tried_pytorch(facts) && !was_rehearsed(facts)) {
    parts.emplace_back(!launch.is_check() ? "PyTorch (give --python on every node)"
                       : has_job          ? "whether PyTorch runs"
                                          : "PyTorch (add your launch command, or --python, on every node)");
  }
  if (launch.is_fanned_out()) parts.emplace_back("the start of the nodes by pdsh");
  if (launch.is_check()) parts.emplace_back(launch.tool != Tool::none ? "what your script does" : "your script");
  return parts;
}

// Why the check can't vouch for the job although it found no error; empty where it can.
std::string gap_in(const RunFacts& facts, const std::vector<StageResult>& stages) {
  const auto& roster = facts.roster;
  if (!facts.departures.empty() && !facts.training.empty()) return "the training was interrupted";
  if (!facts.departures.empty())
    return facts.bench ? "the sweep was interrupted at " + sweep_stop_text(facts) : "the check was interrupted";
  if (roster.size() == 1 && !expected_count(roster)) return "no node count was given and no other doctor joined";
  const auto* skipped =
      first_where(stages, [](const StageResult& stage) { return stage.status == Status::skipped && stage.is_needed; });
  if (skipped != nullptr && skipped->name == Stage::train && !facts.training.empty()) return skipped->detail;
  return skipped != nullptr ? fmt::format("{} not tested: {}", name_of(skipped->name), skipped->detail) : "";
}

std::vector<LaunchLine> launch_lines(const RunFacts& facts) {
  const auto& roster = facts.roster;
  const auto indexes = repaired_indexes(roster);
  std::vector<LaunchLine> lines;
  for (Position i = 0; i < roster.size(); ++i) {
    auto launch = roster[i].launch;
    // The user has the line, or it is torchrun's own, which its workers are not told.
    if (launch.under_agent || launch.tool != Tool::none) return {};
    if (facts.exam.store) launch.port.value = facts.exam.store->port.port;
    lines.push_back({roster[i].node, launch_line(launch, indexes[i], static_cast<int>(roster.size()))});
    if (lines.back().line.empty()) return {};
  }
  return lines;
}

void add_fitness(const RunFacts& facts, Diagnosis& diagnosis) {
  const auto& fitness = diagnosis.fitness.emplace(fitness_of(facts, diagnosis));
  if (diagnosis.verdict == Verdict::incomplete) return;
  const auto ignored =
      diagnosis.summary.substr(std::min(diagnosis.summary.find("; ignored: "), diagnosis.summary.size()));
  // A node that was not shown to be fit has not passed.
  if (diagnosis.verdict != Verdict::fail && !fitness.undetermined.empty()) diagnosis.verdict = Verdict::incomplete;
  diagnosis.summary = fitness.headline + (diagnosis.verdict < Verdict::fail ? slowest_path_text(facts) : "") + ignored;
}

Strings notes_on(const RunFacts& facts) {
  Strings ignored;
  for (const auto& member : facts.roster) {
    for (const auto& word : member.launch.ignored) add_unique(ignored, word);
  }
  Strings notes;
  if (!ignored.empty()) notes.push_back("Accepted, but not used or run: " + list_of(ignored, 8));
  if (facts.launch().started_by == StartedBy::ssh)
    notes.emplace_back("Tested in ssh's environment, which may lack the job's container, modules and limits");
  if (facts.bench && facts.bench->backend == Backend::gloo && sweep_addresses(facts)->plan.front().size() > 1) {
    notes.emplace_back("Only the first interface of GLOO_SOCKET_IFNAME was measured; PyTorch takes them in turn");
  }
  const auto* stand_in = first_where(
      facts.exam.nccl, [](const NcclView& view) { return view.version != 0 && view.version != view.job_version; });
  if (stand_in != nullptr && uses_nccl(facts.roster)) {
    notes.push_back(
        fmt::format("PyTorch has NCCL {} built in, which can't be loaded by itself, so {} was tested instead",
                    NcclVersion{stand_in->job_version}.text(), NcclVersion{stand_in->version}.text()));
  }
  return notes;
}

}  // namespace

Findings all_findings(const RunFacts& facts, LogFacts rehearsal_logs) {
  auto findings = merged_by_cause(stage_findings(facts));
  name_cause_of_rehearsal(facts, std::move(rehearsal_logs), findings);
  word_for_launcher(facts, findings);
  note_rehearsed_fixes(facts, findings);
  if (!facts.fit_part.empty()) add_new_errors(all_findings(facts.team()), findings);
  ignore(findings, codes_ignored_by_all(facts.roster));
  return findings;
}

Findings interim_findings(const RunFacts& facts) {
  if (facts.roster.front().launch.watch) return {};
  auto findings = all_findings(facts);
  // Until the master's doctor starts, a refusal is just what a sound cluster gives.
  const auto& join_attempt = facts.join_attempt;
  const ConnectAttempt* connection =
      join_attempt && join_attempt->job_port ? join_attempt->job_port->decisive() : nullptr;
  const bool too_early = connection != nullptr && connection->contact == Contact::refused && !facts.exam.store;
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.code == Code::missing_ranks || finding.code == Code::invalid_sweep ||
           (finding.code == Code::master_unreachable && too_early);
  });
  return findings;
}

std::string why_no_sweep(const RunFacts& facts) {
  const auto& roster = facts.roster;
  if (agreed_sweep(roster) == nullptr) return "needs one sweep that the whole group can run";
  // A sweep over a path that damages data shows at which sizes it does.
  const auto prevents_it = [](const Finding& finding) {
    return finding.is_error() && finding.code != Code::data_corruption;
  };
  return why_no_ranks(facts, backend_of(roster), tensors_of(roster),
                      std::ranges::any_of(all_findings(facts), prevents_it));
}

bool can_train(RunFacts facts, Engine engine) {
  facts.training.clear();  // one engine's failure is all the more reason to try the other
  return why_no_training(facts, all_findings(facts), engine).empty();
}

void conclude(Diagnosis& diagnosis, std::string gap, const std::string& summary_of_pass) {
  const auto untested = std::ranges::find(diagnosis.findings, Code::not_tested, &Finding::code);
  if (untested != diagnosis.findings.end()) gap = untested->summary;
  const auto count = [&](Severity severity) {
    return static_cast<std::size_t>(std::ranges::count(diagnosis.findings, severity, &Finding::severity));
  };
  const auto [errors, warnings] = std::pair(count(Severity::error), count(Severity::warning));
  diagnosis.verdict = errors > 0     ? Verdict::fail
                      : !gap.empty() ? Verdict::incomplete
                      : warnings > 0 ? Verdict::warn
                                     : Verdict::pass;
  diagnosis.summary = errors > 0                                                  ? count_of(errors, "error")
                      : !gap.empty()                                              ? gap
                      : std::ranges::any_of(diagnosis.findings, is_ignored_error) ? "no other error was found"
                                                                                  : summary_of_pass;
  if (warnings > 0 && diagnosis.verdict != Verdict::incomplete)
    diagnosis.summary += ", with " + count_of(warnings, "warning");
  Strings ignored;
  for (const auto& finding : diagnosis.findings) {
    if (finding.ignored_as) add_unique(ignored, std::string(entry_for(finding.code).id));
  }
  if (!ignored.empty()) diagnosis.summary += "; ignored: " + list_of(ignored, ignored.size());
}

Diagnosis judge(const RunFacts& facts, LogFacts rehearsal_logs) {
  if (facts.roster.empty()) return judge_absentees(facts);
  const auto& launch = facts.launch();
  if (launch.watch) {
    auto diagnosis = judge_processes(facts);
    ignore(diagnosis, codes_ignored_by_all(facts.roster));
    return diagnosis;
  }
  Diagnosis diagnosis{.findings = all_findings(facts, std::move(rehearsal_logs)), .notes = notes_on(facts)};
  diagnosis.stages = stage_results(facts, diagnosis.findings);
  diagnosis.support = support_matrix(facts);
  if (facts.bench && !facts.bench->rows.empty()) diagnosis.speed = speed_of(facts);
  conclude(diagnosis, gap_in(facts, diagnosis.stages), summary_of_pass(facts, diagnosis));
  if (diagnosis.verdict < Verdict::fail && launch.is_check() &&
      std::ranges::none_of(diagnosis.findings, is_ignored_error))
    diagnosis.launch = launch_lines(facts);
  if (launch.smoke) add_fitness(facts, diagnosis);
  if (diagnosis.verdict == Verdict::incomplete) return diagnosis;
  if (!expected_count(facts.roster) && facts.roster.size() > 1) {
    diagnosis.summary += fmt::format("; no count was given, so this covers only the {} that joined",
                                     count_of(node_names(facts.roster).size(), "node"));
  }
  if (const auto parts = not_looked_at(facts); !parts.empty() && diagnosis.verdict != Verdict::fail)
    diagnosis.summary += "; not looked at: " + list_of(parts, parts.size());
  return diagnosis;
}

}  // namespace ddpdoctor
