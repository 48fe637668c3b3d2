#include "diagnosis/process/presence_rules.h"

#include <utility>

#include "diagnosis/process/words.h"
#include "diagnosis/rules.h"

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

std::set<int> absent_from(const Processes& processes, int count) {
  std::set<int> absent;
  for (int number = 0; number < count; ++number) absent.insert(absent.end(), number);
  for (const auto& process : processes) absent.erase(process.rank.value_or(-1));
  return absent;
}

std::optional<Finding> orphans(const RunningJob& job) {
  if (!job.first().is_orphan) return std::nullopt;
  auto finding = naming(Code::orphan_process, job.ranks, "The launcher of {} has gone",
                        "They keep their GPUs and ports. If nobody needs their work, kill them:");
  finding.fix.commands = commands_for(job.ranks, "kill -9");
  finding.symptom.reset();
  return finding;
}

std::optional<Finding> stopped(const RunningJob& job) {
  const auto culprits = doing(job.ranks.empty() ? job.launchers : job.ranks, {Activity::stopped});
  if (culprits.empty()) return std::nullopt;
  auto finding =
      naming(Code::rank_stalled, culprits, "{} {} stopped",
             "A signal, a debugger or reading from the terminal in the background stops a process. Resume it with:");
  finding.fix.commands = commands_for(culprits, "kill -CONT");
  return finding;
}

// Where no launcher says, as under mp.spawn: the count by which every node's ranks lie in a block of their own.
int ranks_a_node(const RunningJob& job) {
  const auto size = job.first().world_size.value_or(0);
  if (names_loopback(job.first().master.substr(0, job.first().master.rfind(':')))) return size;
  std::map<std::string, std::set<int>> by_node;
  for (const auto& each : job.ranks) by_node[each.node].insert(each.rank.value_or(0));
  int count = 0;
  for (const auto& [node, ranks] : by_node) count = std::max(count, static_cast<int>(ranks.size()));
  std::set<int> blocks;
  for (const auto& [node, ranks] : by_node) {
    if (*ranks.begin() / count != *ranks.rbegin() / count || !blocks.insert(*ranks.begin() / count).second) return 0;
  }
  return count > 0 && size % count == 0 ? count : 0;
}

std::optional<Finding> gone(const RunningJob& job) {
  Finding finding{.code = Code::missing_ranks,
                  .fix = {.text = "Its log says why it ended: run `ddpdoctor explain` on that log. A rank that runs "
                                  "out of data early ends like this too."},
                  .symptom = ""};
  std::set<std::pair<std::string, int>> present;
  for (const auto& each : job.ranks) present.emplace(each.node, each.rank.value_or(-1));
  const int inferred = ranks_a_node(job);
  for (const auto& each : job.ranks) {
    if (!each.rank || each.age < 2s) continue;  // the others may be about to start
    const bool is_told = each.local_rank && each.local_world_size;
    if (!is_told && (inferred == 0 || each.ring.last_call.empty() || each.ring.ended_meanwhile > 0)) continue;
    for (int local = 0; local < (is_told ? *each.local_world_size : inferred); ++local) {
      const int rank = *each.rank - (is_told ? *each.local_rank : *each.rank % inferred) + local;
      if (rank < 0 || !present.emplace(each.node, rank).second) continue;
      finding.ranks.insert(rank);
      add_unique(finding.nodes, each.node);
    }
  }
  if (finding.ranks.empty()) return std::nullopt;
  const bool is_missed = std::ranges::any_of(job.ranks, [](const RunningProcess& each) {
    if (each.ring.last_call.empty()) return each.activity == Activity::waiting;
    return !each.ring.has_ended && each.ring.ended_meanwhile == 0;
  });
  finding.severity = is_missed ? Severity::error : Severity::warning;
  finding.summary = fmt::format("Rank {} should be on {}, but has no process{}", number_ranges(finding.ranks),
                                host_list(finding.nodes),
                                is_missed ? ", and others wait" : ". No rank waits for it, so it may have finished");
  return finding;
}

bool is_in_rendezvous(const RunningProcess& process) {
  constexpr Bytes loading = 1 << 20;  // a rank may read its data before it joins
  if (process.activity == Activity::busy || process.io > loading || process.world_size == 1) return false;
  if (!process.ring.last_call.empty()) return false;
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
    finding.fix.text = "Stop the job, and run `ddpdoctor check` in its place to find out which of these is the cause.";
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
      "Start the other {}s: setting the count doesn't start them. If they are running on nodes that were not looked "
      "at, stop the job and run `ddpdoctor check` in its place.",
      unit);
  return finding;
}

}  // namespace

std::optional<Finding> presence_finding(const RunningJob& job) {
  for (const auto& rule : {orphans, stopped, gone, unformed}) {
    if (auto finding = rule(job)) return finding;
  }
  return std::nullopt;
}

}  // namespace ddpdoctor
