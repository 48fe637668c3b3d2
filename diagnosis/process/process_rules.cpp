// The verdict of `ps`, over all the jobs that it saw.
#include <utility>

#include "diagnosis/launch/rules.h"
#include "diagnosis/process/job_outcome.h"

namespace ddpdoctor {
namespace {

std::string right_to_read(int ptrace_scope) {
  const auto* remedy =
      ptrace_scope >= 3   ? "kernel.yama.ptrace_scope is 3, which forbids that even for root"
      : ptrace_scope == 2 ? "kernel.yama.ptrace_scope allows that only for root: try sudo"
      : ptrace_scope == 1
          ? "kernel.yama.ptrace_scope allows that only for root: try sudo, or start the job under `ddpdoctor run`"
          : "try sudo, or give the container SYS_PTRACE";
  return fmt::format("Reading the ranks' collectives and stacks needs permission to read their memory; {}", remedy);
}

std::string ring_note(RingState state) {
  if (state == RingState::off) {
    return "The flight recorder is off, as it is by default before PyTorch 2.11. For the next job, export "
           "TORCH_FR_BUFFER_SIZE=2000 TORCH_NCCL_TRACE_BUFFER_SIZE=2000";
  }
  if (state == RingState::no_symbols)
    return "This PyTorch has no flight recorder that can be found: it is too old, stripped, or has been replaced on "
           "disk";
  return state == RingState::unknown_layout
             ? "This PyTorch's flight recorder has a layout that is not known, so it was not used"
             : "";
}

Strings source_notes(const RunFacts& facts) {
  Strings notes;
  Strings with_containers;
  for (Position i = 0; i < facts.processes.size(); ++i) {
    const auto& list = facts.processes[i];
    if (list.in_other_containers > 0) with_containers.push_back(facts.roster[i].node);
    for (const auto& process : list.processes) {
      if (process.is_launcher) continue;
      if (!list.has_py_spy) add_unique<std::string>(notes, "For Python stacks, pip install py-spy");
      if (const auto note = ring_note(process.ring.state); !note.empty()) add_unique(notes, note);
      if (process.is_stack_denied || process.ring.state == RingState::denied) {
        add_unique(notes, right_to_read(list.ptrace_scope));
      } else if (!process.stack_error.empty()) {
        add_unique(notes, "Some ranks have no stack: " + process.stack_error);
      }
    }
  }
  if (!with_containers.empty()) {
    notes.push_back(fmt::format(
        "On {}, more ranks run in containers or namespaces with another hostname; run `ddpdoctor ps` inside them",
        host_list(with_containers)));
  }
  return notes;
}

// Why no error is no proof of health; empty where it is.
std::string gap_in_sight(const RunFacts& facts, const std::vector<RunningJob>& jobs) {
  if (facts.processes.empty() || !facts.departures.empty()) return "the processes were not looked at";
  for (Position i = 0; i < facts.processes.size(); ++i) {
    const auto& [list, node] = std::tie(facts.processes[i], facts.roster[i].node);
    if (!list.is_complete && list.watched == 0s)
      return fmt::format("/proc did not answer on {}, as when a process is stuck in the kernel", node);
    if (!list.is_complete && list.processes.empty())
      return fmt::format("a job runs on {} whose processes this user may not read; try sudo", node);
    if (!list.is_complete)
      return fmt::format("only the first {} on {} were looked at", count_of(list.processes.size(), "rank"), node);
    if (jobs.empty() && list.in_other_containers > 0)
      return fmt::format("the only ranks on {} are in other containers, and were not looked at", node);
  }
  if (expected_count(facts.roster) && !has_quorum(facts.roster)) {
    return fmt::format("only {} of {} doctors met, at port {}", facts.roster.size(),
                       expected_count(facts.roster).value_or(0), side_port(facts.roster.front().launch.port.value));
  }
  return "";
}

}  // namespace

Diagnosis judge_processes(const RunFacts& facts) {
  const auto jobs = running_jobs(facts);
  Diagnosis diagnosis;
  auto& findings = diagnosis.findings;
  auto gap = gap_in_sight(facts, jobs);
  Strings shown;
  Strings not_looked_at;
  for (const auto& job : jobs) {
    auto outcome = judge_job(job, facts);
    const bool lacks_ranks =
        outcome.finding && outcome.finding->code == Code::missing_ranks && !outcome.finding->nodes.empty();
    if (outcome.finding) add_at(Stage::processes, {std::move(*outcome.finding)}, findings);
    if (gap.empty()) gap = outcome.gap;
    if (job.ranks.empty()) continue;
    if (!outcome.sources.empty()) add_unique(diagnosis.notes, "Read " + outcome.sources);
    if (const auto size = job.first().world_size.value_or(0);
        std::cmp_less(job.ranks.size(), size) && !job.first().is_orphan && !lacks_ranks) {
      diagnosis.notes.push_back(
          fmt::format("{} of a job's {} ranks were seen. For other nodes, add --hosts", job.ranks.size(), size));
    }
    const auto step = job.step();
    shown.push_back(count_of(job.ranks.size(), "rank") +
                    (!outcome.advances       ? " seen"
                     : job.ranks.size() == 1 ? " is making progress"
                                             : " are making progress") +
                    (outcome.advances && step ? fmt::format(", at {} per step", latency_text(*step)) : ""));
    for (const auto& part : outcome.not_looked_at) add_unique(not_looked_at, part);
  }
  append(diagnosis.notes, source_notes(facts));
  // These are about the doctors, and must not be taken for the job's ranks.
  for (auto found : {absentee_findings(facts), departure_findings(facts), workload_setting_findings(facts)})
    append(findings, std::move(found));
  std::ranges::stable_sort(findings, {}, &Finding::severity);
  conclude(diagnosis, gap, shown.empty() ? "no rank is running, and none was left behind" : join(shown, "; "));
  if (diagnosis.verdict < Verdict::fail && !not_looked_at.empty())
    diagnosis.summary += "; not looked at: " + list_of(not_looked_at, not_looked_at.size());
  return diagnosis;
}

}  // namespace ddpdoctor
