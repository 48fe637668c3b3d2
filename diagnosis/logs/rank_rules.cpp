// Ranks that ended: by a signal, or by leaving the others behind.
#include <csignal>

#include <fmt/format.h>

#include "diagnosis/logs/records.h"
#include "diagnosis/logs/rules.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// The few that did not print what the rest did. Where many didn't, the launcher ended them first.
std::set<int> silent_ranks(const JobLog& job, const Lines& lines) {
  const auto loud = ranks_of(lines);
  const bool is_anonymous = std::ranges::any_of(lines, [](const Sighting* each) { return !each->speaker.rank; });
  auto silent = job.ranks();
  std::erase_if(silent, [&](int rank) { return loud.contains(rank); });
  std::set<std::string> loud_hosts{""};
  for (const int rank : loud) loud_hosts.insert(job.host_of_rank(rank));
  const bool are_apart =
      std::ranges::none_of(silent, [&](int rank) { return loud_hosts.contains(job.host_of_rank(rank)); });
  const bool are_few =
      silent.size() < loud.size() || (silent.size() == loud.size() && (silent.size() == 1 || are_apart));
  return are_few && !is_anonymous && job.facts().shows_silence() ? silent : std::set<int>{};
}

std::optional<int> last_epoch_of(const JobLog& job, int rank) {
  std::optional<int> epoch;
  for (const auto* line : job.last_lines_of(rank)) epoch = std::max(epoch, epoch_in(*line));
  return epoch;
}

// Only rank 0 logging that it resumed is usual, so the others must be seen to be behind.
std::optional<int> epochs_ahead(const JobLog& job, int rank, const Lines& victims) {
  const auto other = victims.front()->speaker.rank;
  const auto [own, theirs] = std::pair(last_epoch_of(job, rank), other ? last_epoch_of(job, *other) : std::nullopt);
  return own && theirs && own > theirs ? std::optional(*own - *theirs) : std::nullopt;
}

// Whether the rank that is blamed came to the end of its program.
bool tell_of_early_end(const JobLog& job, Case& found) {
  auto& finding = found.finding;
  const int rank = *finding.ranks.begin();
  const auto last = job.last_lines_of(rank);
  if (!ranks_of(job.with({Role::farewell})).contains(rank) &&
      (last.empty() || chore_in(*last.back()) != Chore::finished))
    return false;
  finding.summary =
      JobLog::culprits_of(finding) + " reached the end of the program and exited, while the others still needed it";
  finding.fix.text =
      "Give every rank the same number of batches and epochs, and end the program with dist.barrier() and "
      "dist.destroy_process_group().";
  const auto resumed = job.with({Role::resumed});
  if (const auto ahead = epochs_ahead(job, rank, found.lines); ahead && ranks_of(resumed) == finding.ranks) {
    finding.summary += fmt::format(". It alone had found a checkpoint to resume from, and was {} ahead",
                                   count_of(static_cast<std::size_t>(*ahead), "epoch"));
    finding.fix.text =
        "Every rank must resume from the same checkpoint: keep it on a file system that all nodes share, or broadcast "
        "it from rank 0.";
    found.lines.insert(found.lines.begin(), resumed.front());
  }
  // The others only remarked on it, and may have been about to end too.
  if (std::ranges::all_of(job.where([](const Sighting& each) { return each.is_failure(); }), &Sighting::is_remark))
    finding.severity = Severity::warning;
  return true;
}

Case dead_actor_case(const JobLog& job, const Sighting& line) {
  return {{.code = Code::peer_died,
           .nodes = {line.value("peer")},
           .summary = fmt::format("Ray's worker with pid {} on {} died without printing an error", line.value("actor"),
                                  line.value("peer")),
           .fix = job.advice(
               "Suspect that node's memory first: [{!dmesg}its dmesg says \"Out of memory\" if memory ran out. ]A "
               "crash would be in that worker's own log, /tmp/ray/session_latest/logs/worker-*-{actor}.err there.",
               line.values),
           .alternatives = {Code::host_out_of_memory, Code::rank_exception}},
          {&line},
          true};
}

}  // namespace

std::set<int> ranks_of(const Lines& lines) {
  std::set<int> ranks;
  for (const auto* line : lines) {
    if (line->speaker.rank) ranks.insert(*line->speaker.rank);
  }
  return ranks;
}

bool blame_silent(const JobLog& job, const Lines& lines, Finding& finding) {
  const auto silent = silent_ranks(job, lines);
  const auto has_written = [&](int rank) { return job.has_written(rank); };
  const auto is_between_neighbours = [&](int rank) { return has_written(rank - 1) || has_written(rank + 1); };
  const bool is_shown = std::ranges::all_of(silent, has_written) ||
                        (silent.size() == 1 && is_between_neighbours(*silent.begin()) && job.ranks().size() > 2);
  if (silent.empty() || !is_shown) return false;
  job.blame(finding, silent);
  return true;
}

int signal_of(const Sighting& exit) {
  static const std::map<std::string, int> names{
      {"SIGKILL", SIGKILL}, {"Killed", SIGKILL},       {"SIGBUS", SIGBUS}, {"Bus", SIGBUS},
      {"SIGSEGV", SIGSEGV}, {"Segmentation", SIGSEGV}, {"SIGILL", SIGILL}, {"Illegal", SIGILL},
      {"SIGFPE", SIGFPE},   {"Floating", SIGFPE},      {"SIGHUP", SIGHUP}, {"Hangup", SIGHUP},
      {"SIGTERM", SIGTERM}, {"Terminated", SIGTERM},   {"SIGINT", SIGINT}, {"Interrupt", SIGINT},
      {"SIGABRT", SIGABRT}, {"Aborted", SIGABRT}};
  if (const auto signal = exit.number("signal")) return *signal;
  const auto status = exit.value("status");
  if (names.contains(status)) return names.at(status);
  // Python's is negative, and a shell adds 128.
  const auto number = std::clamp<std::int64_t>(parse_integer(status).value_or(0), -256, 256);
  return static_cast<int>(number < 0 ? -number : number > 128 && number < 160 ? number - 128 : 0);
}

std::optional<Case> signal_case(const JobLog& job) {
  std::set<int> forced;
  for (const auto* line : job.with({Role::forced_exit})) forced.insert(line->speaker.pid.value_or(0));
  const auto earlier = job.with({Role::timeout, Role::ending});
  const auto of = [&](std::initializer_list<int> signals) {
    return job.where([&](const Sighting& each) {
      if (each.role() != Role::exit || !is_one_of(signal_of(each), signals)) return false;
      const bool is_clean_up = forced.contains(each.speaker.pid.value_or(-1)) ||
                               (!earlier.empty() && JobLog::is_before(*earlier.front(), each).value_or(false));
      return signal_of(each) != SIGKILL || !is_clean_up;
    });
  };
  const Cases kinds{
      {{.code = Code::shm_too_small,
        .summary = "{} ended with a bus error, which is what happens when /dev/shm is full",
        .fix = {.text = "Give /dev/shm several gigabytes: --shm-size for Docker, an emptyDir in memory for Kubernetes. "
                        "If `df /dev/shm` shows room, a memory-mapped file was truncated instead."}},
       of({SIGBUS})},
      {{.code = Code::host_out_of_memory,
        .summary = "{} was killed with signal 9, as the kernel does when memory runs out",
        .fix = job.advice("Ask for more memory[{?slurm} with --mem][{?kubernetes} in the pod's limits], or use less: "
                          "each rank holds its own copy of "
                          "the data, and of the model while it loads. If dmesg there has no \"Out of memory\" line, a "
                          "person or a scheduler killed it."),
        .alternatives = {Code::peer_died}},
       of({SIGKILL})},
      {{.code = Code::rank_exception,
        .summary = "{} crashed in native code",
        .fix = job.advice({"Run it with PYTHONFAULTHANDLER=1 to see where, and try other versions of that package.",
                           "PYTHONFAULTHANDLER=1"})},
       of({SIGSEGV, SIGILL, SIGFPE})},
      {{.code = Code::hangup,
        .summary = "{} ended because its terminal closed",
        .fix = {.text = "Start the job in tmux or screen, with setsid, or from a scheduler."}},
       of({SIGHUP})}};
  const auto* kind = first_where(kinds, [](const Case& each) { return !each.lines.empty(); });
  if (kind == nullptr) return std::nullopt;
  auto found = *kind;
  JobLog::blame(found.finding, found.lines);
  const auto& first = found.lines.front()->speaker;
  const auto who = !found.finding.ranks.empty() ? JobLog::culprits_of(found.finding)
                   : first.local_rank           ? JobLog::who(first)
                   : first.host.empty()         ? "A rank"
                                                : "A rank on " + first.host;
  found.names_culprits = true;
  found.finding.summary = fmt::format(fmt::runtime(found.finding.summary), who);
  return found;
}

std::optional<Case> lost_peer_case(const JobLog& job) {
  const auto lines = job.with({Role::lost_peer});
  if (lines.empty()) return std::nullopt;
  if (const auto* actor = first_where(lines, [](const Sighting* each) { return each->values.contains("actor"); }))
    return dead_actor_case(job, **actor);
  Case found{
      {.code = Code::peer_died,
       .fix = job.advice(
           "These ranks failed only because another rank exited. [{!all_logs}Run `ddpdoctor explain` again with that "
           "rank's log. ][{!dmesg}Run dmesg on its node to see whether it was killed. ]A rank also exits like this if "
           "it runs out of batches early, or skips a collective that the others call, such as a sharded save.")},
      lines,
      true};
  auto& finding = found.finding;
  if (!blame_silent(job, lines, finding)) {
    auto leavers = ranks_of(job.with({Role::farewell}));
    for (const int rank : ranks_of(lines)) leavers.erase(rank);
    job.blame(finding, leavers);
  }
  if (!finding.ranks.empty()) {
    if (!tell_of_early_end(job, found))
      finding.summary =
          JobLog::culprits_of(finding) + " exited without printing an error, and the others lost their connections";
    return found;
  }
  const auto peer = lines.front()->value("peer");
  JobLog::blame(finding, {.host = job.host_of_address(peer)});
  finding.summary =
      lines.front()->values.contains("culprit")
          ? "The store, which is on rank 0's node, was gone before this rank's first call of NCCL: rank 0 had ended"
          : fmt::format("A rank{} exited or was cut off, and these logs don't say why",
                        peer.empty() ? "" : " at " + peer);
  return found;
}

}  // namespace ddpdoctor
