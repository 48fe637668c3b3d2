#include "diagnosis/process/running_jobs.h"

#include <map>

#include <fmt/format.h>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

Activity activity_of(const JobProcess& process) {
  // Loggers and watchdogs go on in a rank that hangs.
  constexpr double idle_cpus = 0.05;
  constexpr Bytes idle_io = 16 << 10;
  if (process.is_stopped) return Activity::stopped;
  if (process.cpus >= 0.3) return Activity::busy;
  if (process.blocked_pid) return Activity::blocked;
  if (process.cpus > idle_cpus || process.io > idle_io || process.wakeups > 1) return Activity::active;
  return process.wait_channel.find("nanosleep") != std::string::npos ? Activity::sleeping : Activity::waiting;
}

bool is_of_one_node(const JobProcess& process) {
  const auto& master = process.master;
  return master.empty() ? !process.rank || process.is_launcher
                        : master.starts_with("127.") || master.starts_with("localhost:") || master.starts_with("[::1]");
}

}  // namespace

std::string RunningProcess::title() const {
  const auto what = is_launcher ? "torchrun" : rank ? fmt::format("rank {}", *rank) : "a rank";
  return fmt::format("{} (pid {} on {})", what, pid, node);
}

const CodePlace* RunningProcess::place() const {
  const auto* own = first_where(stack, [](const CodePlace& frame) { return frame.is_users(); });
  return own != nullptr || stack.empty() ? own : &stack.front();
}

std::vector<RunningJob> running_jobs(const RunFacts& facts) {
  std::map<std::tuple<bool, bool, std::string, std::string>, RunningJob> by_key;
  for (Position i = 0; i < facts.processes.size(); ++i) {
    const auto& node = facts.roster[i].node;
    for (const auto& process : facts.processes[i].processes) {
      if (process.workers > 0 && !process.is_stopped) continue;
      auto& job = by_key[{process.is_orphan, process.is_launcher, process.job, is_of_one_node(process) ? node : ""}];
      (process.is_launcher ? job.launchers : job.ranks).push_back({process, node, activity_of(process)});
    }
  }
  std::vector<RunningJob> jobs;
  for (auto& [key, job] : by_key) {
    std::ranges::stable_sort(job.ranks, {}, &RunningProcess::rank);
    jobs.push_back(std::move(job));
  }
  return jobs;
}

}  // namespace ddpdoctor
