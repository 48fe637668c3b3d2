
#include <utility>

#include "diagnosis/launch/rules.h"
#include "diagnosis/process/running_jobs.h"

namespace ddpdoctor {
namespace {

using Processes = std::vector<RunningProcess>;

Processes doing(const Processes& all, std::initializer_list<Activity> activities) {
  return those(all, [&](const RunningProcess& each) { return is_one_of(each.activity, activities); });
}

std::string titles(const Processes& processes) {
  Strings all;
  for (const auto& process : processes) all.push_back(process.title());
  return list_of(all, 3);
}

std::string state_text(const RunningProcess& process) {
  const auto* place = process.place();
  return fmt::format("{}: {}{}, {:.0f}% CPU{}", process.title(), name_of(process.activity),
                     process.activity == Activity::blocked && !process.wait_channel.empty()
                         ? fmt::format(" (pid {} in {})", *process.blocked_pid, process.wait_channel)
                         : "",
                     100 * process.cpus, place != nullptr ? ", at " + place->text() : "");
}

Finding naming(Code code, const Processes& culprits, std::string_view what, std::string_view advice) {
  Finding finding{.code = code,
                  .summary = fmt::format(fmt::runtime(what), titles(culprits), culprits.size() == 1 ? "is" : "are"),
                  .fix = {.text = std::string(advice)},
                  .symptom = ""};
  for (const auto& process : culprits) {
    add_unique(finding.nodes, process.node);
    if (process.rank && !process.is_launcher) finding.ranks.insert(*process.rank);
    finding.evidence.push_back(state_text(process));
  }
  return finding;
}

// One command for each node.
Strings commands_for(const Processes& processes, std::string_view command) {
  std::map<std::string, std::string> pids;
  for (const auto& process : processes) pids[process.node] += fmt::format(" {}", process.pid);
  Strings commands;
  for (const auto& [node, list] : pids)
    commands.push_back(fmt::format("{}{}  # on {}", command, list, shell_word(node)));
  return commands;
}

std::set<int> absent_from(const Processes& processes, int count) {
  std::set<int> absent;
  for (int number = 0; number < count; ++number) absent.insert(absent.end(), number);
  for (const auto& process : processes) absent.erase(process.rank.value_or(-1));
  return absent;
}

std::optional<Finding> orphans(const RunningJob& job) {
  if (!job.first().is_orphan) return std::nullopt;
  auto finding = naming(Code::orphan_process, job.ranks, "The launcher of {} has gone",
                        "They keep their GPUs and ports. If nobody needs their work, end them:");
  finding.fix.commands = commands_for(job.ranks, "kill -9");
  finding.symptom.reset();
  return finding;
}

std::optional<Finding> stopped(const RunningJob& job) {
  const auto culprits = doing(job.ranks.empty() ? job.launchers : job.ranks, {Activity::stopped});
  if (culprits.empty()) return std::nullopt;
  auto finding =
      naming(Code::rank_stalled, culprits, "{} {} stopped",
             "A signal, a debugger or reading from the terminal in the background stops a process. Let it go on:");
  finding.fix.commands = commands_for(culprits, "kill -CONT");
  return finding;
}

std::optional<Finding> blocked(const RunningJob& job) {
  const auto culprits = doing(job.ranks, {Activity::blocked});
  if (culprits.empty()) return std::nullopt;
  return naming(
      Code::rank_stalled, culprits,
      "{} {} stuck in the kernel, as on a disk, a network file system or a driver that doesn't answer",
      "See dmesg there, and whether its file systems and nvidia-smi answer. Run this again to see whether it lasts.");
}

// Only where the launcher said how many ranks this node has.
std::optional<Finding> gone(const RunningJob& job) {
  Finding finding{.code = Code::missing_ranks,
                  .fix = {.text = "Its log says why it ended: give it to `ddpdoctor explain`. A rank that runs out of "
                                  "data early ends like this too."},
                  .symptom = ""};
  std::set<std::pair<std::string, int>> present;
  for (const auto& each : job.ranks) present.emplace(each.node, each.rank.value_or(-1));
  for (const auto& each : job.ranks) {
    if (!each.rank || !each.local_rank || each.age < 2s) continue;  // the others may be about to start
    for (int local = 0; local < each.local_world_size.value_or(0); ++local) {
      const int rank = *each.rank - *each.local_rank + local;
      if (rank < 0 || !present.emplace(each.node, rank).second) continue;
      finding.ranks.insert(rank);
      add_unique(finding.nodes, each.node);
    }
  }
  if (finding.ranks.empty()) return std::nullopt;
  const bool is_missed = !doing(job.ranks, {Activity::waiting}).empty();
  finding.severity = is_missed ? Severity::error : Severity::warning;
  finding.summary = fmt::format("Rank {} should be on {}, but has no process{}", number_ranges(finding.ranks),
                                host_list(finding.nodes), is_missed ? ", and others wait" : "");
  return finding;
}

bool is_in_rendezvous(const RunningProcess& process) {
  constexpr Bytes loading = 1 << 20;  // a rank may read its data before it joins
  if (process.activity == Activity::busy || process.io > loading || process.world_size == 1) return false;
  if (process.is_launcher) return !process.had_workers && process.workers == 0;
  const auto is_start = [](const CodePlace& frame) { return frame.function == "init_process_group"; };
  if (!process.stack.empty()) return std::ranges::any_of(process.stack, is_start);
  if (process.store_clients)
    return process.world_size ? process.store_clients < process.world_size && !process.has_group : !process.has_group;
  return process.world_size && process.connections == 0 && !process.has_nccl;
}

std::optional<Finding> unformed(const RunningJob& job) {
  const auto& all = job.ranks.empty() ? job.launchers : job.ranks;
  if (!std::ranges::all_of(all, is_in_rendezvous)) return std::nullopt;
  const auto& first = job.first();
  const std::string_view unit = first.is_launcher ? "node" : "rank";
  const auto count = first.world_size.value_or(0);
  const auto absent = absent_from(all, count);
  Finding finding{.code = Code::missing_ranks,
                  .summary = fmt::format("After {}, the job still waits in rendezvous{}", duration_text(first.age),
                                         first.master.empty() ? "" : " at " + first.master),
                  .symptom = ""};
  finding.evidence.push_back("Waiting: " + titles(all));
  if (const auto* server =
          first_where(all, [](const RunningProcess& each) { return each.store_clients.has_value(); })) {
    finding.evidence.push_back(fmt::format("The store on {} has {}, its own included", server->node,
                                           count_of(static_cast<std::size_t>(*server->store_clients), "connection")));
  }
  if (count > 0 && std::cmp_greater_equal(all.size(), count) && (absent.empty() || !first.rank)) {
    // Ranks that have only just got there look the same.
    if (first.age < 30s) return std::nullopt;
    finding.code = Code::master_unreachable;
    finding.summary += fmt::format(", although all {} {}s run", count, unit);
    finding.alternatives = {Code::master_not_local, Code::port_blocked, Code::unreachable_address};
    finding.fix.text = "End the job, and run `ddpdoctor check` in its place: it tells which of these it is.";
    return finding;
  }
  if (first.rank && !absent.empty()) {
    finding.summary +=
        fmt::format(", and no {} {} of {} was seen", first.is_launcher ? "torchrun with node rank" : "rank",
                    number_ranges(absent), count);
    if (!first.is_launcher) finding.ranks = absent;
  } else if (count > 0) {
    finding.summary += fmt::format(", and only {} of {} {}s were seen", all.size(), count, unit);
  }
  finding.fix.text = fmt::format(
      "Start the other {}s: a count doesn't start them by itself. If they do run on nodes that this did not look at, "
      "end the job and run `ddpdoctor check` in its place.",
      unit);
  return finding;
}

// Gloo's ranks sleep while they wait, and NCCL's spin.
std::optional<Finding> awaited(const RunningJob& job) {
  const auto waiting = doing(job.ranks, {Activity::waiting});
  const auto others = doing(job.ranks, {Activity::busy, Activity::active, Activity::sleeping});
  const auto idle = doing(job.ranks, {Activity::waiting, Activity::sleeping});
  const auto spinning = doing(job.ranks, {Activity::busy});
  const bool spins = job.first().has_nccl && !idle.empty() && spinning.size() >= idle.size();
  if (!spins && (others.empty() || waiting.size() < others.size())) return std::nullopt;
  const auto& culprits = spins ? idle : others;
  auto finding = naming(Code::rank_stalled, culprits,
                        spins ? "{} {} idle while the others spin, as they do when they wait in NCCL"
                        : doing(others, {Activity::sleeping}).empty() ? "{} {} busy while the others wait"
                                                                      : "{} {} asleep while the others wait",
                        "That is as it should be during an evaluation or a checkpoint. If it lasts, see what that rank "
                        "does by itself: the others will time out.");
  finding.severity = Severity::warning;
  for (const auto& victim : spins ? spinning : waiting) finding.symptoms.push_back(state_text(victim));
  return finding;
}

bool all_wait(const RunningJob& job) {
  return !job.ranks.empty() && doing(job.ranks, {Activity::waiting}).size() == job.ranks.size();
}

std::optional<Finding> deadlocked(const RunningJob& job) {
  if (!all_wait(job)) return std::nullopt;
  std::vector<std::optional<std::string>> places;
  places.reserve(job.ranks.size());
  for (const auto& each : job.ranks)
    places.push_back(each.place() ? std::optional(each.place()->text()) : std::nullopt);
  const auto [usual, dissenters] = disagreement(places);
  if (dissenters.empty()) return std::nullopt;
  Processes odd;
  for (const auto i : dissenters) odd.push_back(job.ranks[i]);
  const bool is_minority = std::cmp_less(odd.size(), std::ranges::count(places, usual));
  const bool in_collective =
      std::ranges::all_of(odd, [](const auto& each) { return each.stack.front().is_in_torch_distributed(); });
  auto finding = naming(in_collective || !is_minority ? Code::collective_mismatch : Code::rank_stalled,
                        is_minority ? odd : job.ranks,
                        is_minority ? "Every rank waits, and {} {} at another line than the others"
                                    : "Every rank waits, and not at the same line",
                        "Every rank must call the same collectives in the same order. Look for a branch, an early "
                        "exit or an uneven number of batches on the way to that line.");
  finding.severity = Severity::warning;
  if (is_minority) {
    finding.symptoms.push_back("The others wait at " + usual);
  } else {
    finding.nodes.clear();
    finding.ranks.clear();
  }
  return finding;
}

Strings notes_on(const RunFacts& facts, const std::vector<RunningJob>& jobs) {
  Strings notes;
  for (Position i = 0; i < facts.processes.size(); ++i) {
    const auto& list = facts.processes[i];
    if (list.in_other_containers > 0) {
      notes.push_back(fmt::format("{} has {} more in containers or namespaces with another hostname; run it there",
                                  facts.roster[i].node, list.in_other_containers));
    }
    for (const auto& process : list.processes) {
      if (!list.has_py_spy && !process.is_launcher)
        add_unique<std::string>(notes, "For Python stacks, pip install py-spy");
      if (!process.stack_error.empty())
        add_unique(notes,
                   "Some ranks have no stack: " + process.stack_error + (process.is_stack_denied ? "; try sudo" : ""));
    }
  }
  for (const auto& job : jobs) {
    const auto size = job.first().world_size.value_or(0);
    if (!job.ranks.empty() && !job.first().is_orphan && std::cmp_less(job.ranks.size(), size))
      notes.push_back(
          fmt::format("{} of a job's {} ranks were seen. For other nodes, add --hosts", job.ranks.size(), size));
  }
  return notes;
}

// Why no error is no proof of health; empty where it is.
std::string gap_in(const RunFacts& facts, const std::vector<RunningJob>& jobs, bool has_findings) {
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
  if (has_findings || std::ranges::none_of(jobs, all_wait)) return "";
  return "every rank that was seen waits, and nothing singles one out. Run it on all nodes, with py-spy installed";
}

}  // namespace

Diagnosis judge_processes(const RunFacts& facts) {
  const auto jobs = running_jobs(facts);
  Diagnosis diagnosis{.notes = notes_on(facts, jobs)};
  auto& findings = diagnosis.findings;
  for (const auto& job : jobs) {
    // From causes to symptoms.
    for (const auto& rule : {orphans, stopped, blocked, gone, unformed, awaited, deadlocked}) {
      auto finding = rule(job);
      if (!finding) continue;
      finding->stage = Stage::processes;
      findings.push_back(std::move(*finding));
      break;
    }
  }
  const auto gap = gap_in(facts, jobs, !findings.empty());
  for (auto found : {absentee_findings(facts), departure_findings(facts), workload_setting_findings(facts)})
    append(findings, std::move(found));
  // These are about the doctors, and must not be taken for the job's ranks.
  const bool is_short = expected_count(facts.roster) && !has_quorum(facts.roster);
  std::ranges::stable_sort(findings, {}, &Finding::severity);
  std::size_t ranks = 0;
  for (const auto& job : jobs) ranks += job.ranks.size();
  conclude(diagnosis,
           is_short && gap.empty()
               ? fmt::format("only {} of {} doctors met, at port {}", facts.roster.size(),
                             *expected_count(facts.roster), side_port(facts.roster.front().launch.port.value))
               : gap,
           ranks == 0 ? "no rank is running, and none was left behind" : count_of(ranks, "rank") + " seen");
  return diagnosis;
}

}  // namespace ddpdoctor
