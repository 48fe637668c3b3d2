// Causes that show only in how the ranks' logs differ.
#include <csignal>
#include <functional>

#include <fmt/format.h>

#include "diagnosis/logs/rules.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

std::set<int> ranks_of(const Lines& lines) {
  std::set<int> ranks;
  for (const auto* line : lines) {
    if (line->speaker.rank) ranks.insert(*line->speaker.rank);
  }
  return ranks;
}

// The launcher kills a rank that doesn't answer its SIGTERM.
Lines forced_exits(const JobLog& job) { return job.with({Role::forced_exit}); }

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

// Names them, unless it may only be that their logs are not here.
bool blame_silent(const JobLog& job, const std::set<int>& silent, Finding& finding) {
  const auto has_written = [&](int rank) { return job.has_written(rank); };
  const auto is_between_neighbours = [&](int rank) { return has_written(rank - 1) || has_written(rank + 1); };
  const bool is_shown = std::ranges::all_of(silent, has_written) ||
                        (silent.size() == 1 && is_between_neighbours(*silent.begin()) && job.ranks().size() > 2);
  if (silent.empty() || !is_shown) return false;
  for (const int rank : silent) job.blame(finding, rank);
  return true;
}

// Where the waiting ranks are not all at one place, by the given measure.
std::optional<Case> split_case(const Lines& lines, const std::function<std::string(const Sighting&)>& place_of) {
  std::map<std::string, Lines> by_place;
  for (const auto* line : lines) {
    if (const auto place = place_of(*line); !place.empty()) by_place[place].push_back(line);
  }
  if (by_place.size() < 2) return std::nullopt;
  std::vector<std::pair<std::string, Lines>> sides(by_place.begin(), by_place.end());
  std::ranges::stable_sort(sides, {}, [](const auto& side) { return side.second.size(); });
  const bool has_majority = sides.back().second.size() > sides[sides.size() - 2].second.size();
  Case found{
      .finding = {
          .code = Code::collective_mismatch,
          .fix = {.text = "Every rank must call the same collectives in the same order. Look for a branch on the "
                          "rank, or uneven numbers of batches. A longer timeout won't help."}}};
  Strings places;
  for (const auto& [place, waiters] : sides) {
    Finding side;
    for (const auto* line : waiters) JobLog::blame(side, line->speaker);
    const auto who = JobLog::culprits_of(side);
    places.push_back(fmt::format("{} {}", who.empty() ? "some" : who, place));
    if (!has_majority || &waiters != &sides.back().second) append(found.lines, waiters);
  }
  if (has_majority) {
    for (const auto* line : found.lines) JobLog::blame(found.finding, line->speaker);
  }
  found.names_culprits = true;
  found.finding.summary = "The ranks timed out in different collectives: " + list_of(places, 3);
  return found;
}

bool is_of_the_group(const Sighting& exception) {
  const auto name = exception.value("name");
  const auto text = lower_case(exception.text);
  const bool is_general = is_one_of<std::string>(name, {"RuntimeError", "OSError", "TimeoutError"}) ||
                          name.starts_with("torch.distributed");
  return (is_general && exception.depth >= Depth::distributed) ||
         (name == "RuntimeError" && (text.find("gloo") != std::string::npos || text.find("nccl") != std::string::npos));
}

}  // namespace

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

std::optional<Case> exception_case(const JobLog& job) {
  const auto victims = job.with({Role::timeout, Role::lost_peer});
  std::map<int, const Sighting*> first_symptom;
  for (const auto* line : victims) {
    if (line->speaker.rank) first_symptom.try_emplace(*line->speaker.rank, line);
  }
  const bool has_ended_job = !victims.empty() || !job.with({Role::exit, Role::aftermath}).empty();
  const auto lines = job.where([&](const Sighting& each) {
    if (each.role() != Role::exception || is_of_the_group(each) || job.was_outlived(each)) return false;
    const auto symptom = first_symptom.find(each.speaker.rank.value_or(-1));
    if (symptom != first_symptom.end() && JobLog::is_before(*symptom->second, each).value_or(false)) return false;
    return has_ended_job ||
           (each.has_rank_prefix && job.ranks().size() > 1 && job.has_written(each.speaker.rank == 0 ? 1 : 0));
  });
  if (lines.empty()) return std::nullopt;
  // One that was caught has no rank before it.
  const auto* uncaught = first_where(lines, [](const Sighting* each) { return each->has_rank_prefix; });
  const auto& first = uncaught != nullptr ? **uncaught : *lines.front();
  Case found{
      .finding = {.code = Code::rank_exception,
                  .fix = {.text = "Read that traceback, and not those of the ranks that only lost their peer."}}};
  for (const auto* line : lines) {
    if (line->value("name") != first.value("name") || line->user_code != first.user_code) continue;
    JobLog::blame(found.finding, line->speaker);
    found.lines.push_back(line);
  }
  // Before it has joined, a rank prints no number. The launcher knows who ended with an exception's status.
  const auto exits = job.where([&](const Sighting& each) {
    return each.role() == Role::exit && each.value("status") == "1" && each.speaker.rank;
  });
  if (found.finding.ranks.empty() && victims.empty() &&
      std::ranges::all_of(job.with({Role::exception}),
                          [&](const Sighting* each) { return each->value("name") == first.value("name"); })) {
    for (const auto* exit : exits) JobLog::blame(found.finding, exit->speaker);
  }
  const auto who = found.finding.ranks.empty() && first.speaker.local_rank ? JobLog::who(first.speaker)
                   : found.finding.ranks.empty()                           ? ""
                                                                           : JobLog::culprits_of(found.finding);
  found.names_culprits = true;
  found.finding.summary = fmt::format("{} raised {}{}", who.empty() ? "A rank" : who, first.value("name"),
                                      first.user_code.empty() ? "" : " at " + first.user_code);
  return found;
}

std::optional<Case> device_error_case(const JobLog& job) {
  const auto victims = job.with({Role::timeout, Role::lost_peer, Role::suspect});
  const auto loud = ranks_of(victims);
  const auto lines = job.where([&](const Sighting& each) {
    return each.role() == Role::vague && each.rule->code == Code::rank_exception && each.speaker.rank &&
           !loud.contains(*each.speaker.rank) && !job.was_outlived(each);
  });
  if (lines.empty() || loud.empty() || JobLog::is_before(*victims.front(), *lines.front()).value_or(false))
    return std::nullopt;
  Case found{{.code = Code::rank_exception,
              .fix = {.text = std::string(lines.front()->rule->fix)},
              .alternatives = {Code::gpu_hardware}},
             lines,
             true};
  for (const auto* line : lines) JobLog::blame(found.finding, line->speaker);
  found.finding.summary = JobLog::culprits_of(found.finding) + " failed with a GPU error, and the others only after it";
  return found;
}

std::optional<Case> signal_case(const JobLog& job) {
  std::set<int> forced;
  for (const auto* line : forced_exits(job)) forced.insert(line->speaker.pid.value_or(0));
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
        .summary = "{} ended with a bus error, which is what a full /dev/shm gives",
        .fix = {.text = "Give it gigabytes: --shm-size for Docker, an emptyDir in memory for Kubernetes. If `df "
                        "/dev/shm` shows "
                        "room, a mapped file was cut short instead."}},
       of({SIGBUS})},
      {{.code = Code::host_out_of_memory,
        .summary = "{} was killed with signal 9, as the kernel does when memory runs out",
        .fix = {.text = "Ask for more memory, or use less. If dmesg there has no \"Out of memory\" line, a person or a "
                        "scheduler killed it."},
        .alternatives = {Code::peer_died}},
       of({SIGKILL})},
      {{.code = Code::rank_exception,
        .summary = "{} crashed in native code",
        .fix = {.text = "Run it with PYTHONFAULTHANDLER=1 to see where, and try other versions of that package."}},
       of({SIGSEGV, SIGILL, SIGFPE})},
      {{.code = Code::hangup,
        .summary = "{} ended because its terminal closed",
        .fix = {.text = "Start the job in tmux or screen, with setsid, or from a scheduler."}},
       of({SIGHUP})}};
  const auto* kind = first_where(kinds, [](const Case& each) { return !each.lines.empty(); });
  if (kind == nullptr) return std::nullopt;
  auto found = *kind;
  for (const auto* line : found.lines) JobLog::blame(found.finding, line->speaker);
  const auto& first = found.lines.front()->speaker;
  const auto who = !found.finding.ranks.empty() ? JobLog::culprits_of(found.finding)
                   : first.local_rank           ? JobLog::who(first)
                   : first.host.empty()         ? "A rank"
                                                : "A rank on " + first.host;
  found.names_culprits = true;
  found.finding.summary = fmt::format(fmt::runtime(found.finding.summary), who);
  return found;
}

std::optional<Case> timeout_case(const JobLog& job) {
  const auto lines = job.with({Role::timeout});
  if (lines.empty()) return std::nullopt;
  const auto victims = job.with({Role::timeout, Role::lost_peer});
  const auto loud = ranks_of(victims);
  Case found{.finding = {.code = Code::rank_stalled}, .names_culprits = true};
  for (const auto* line : forced_exits(job)) {
    if (!line->speaker.rank || loud.contains(*line->speaker.rank)) continue;
    JobLog::blame(found.finding, line->speaker);
    found.lines.push_back(line);
  }
  if (!found.lines.empty()) {
    found.finding.summary = JobLog::culprits_of(found.finding) +
                            " kept the others waiting, and did not even answer the launcher's SIGTERM. Its exit code "
                            "-9 is not for want of memory";
    found.finding.fix.text =
        "See whether it was stopped, or stuck on a disk, a network file system or a driver. A longer timeout won't "
        "help.";
    return found;
  }

  found = {{.code = Code::collective_timeout}, lines, true};
  if (blame_silent(job, silent_ranks(job, victims), found.finding)) {
    const bool are_here = std::ranges::all_of(found.finding.ranks, [&](int rank) { return job.has_written(rank); });
    found.finding.summary =
        fmt::format("{} never printed the timeout that the others did, so the wait was for {}{}",
                    JobLog::culprits_of(found.finding), found.finding.ranks.size() == 1 ? "it" : "them",
                    are_here ? "" : ", unless its log is elsewhere");
    found.finding.fix.text =
        "See what it did last. A longer timeout helps only if it was at work by itself, as on an evaluation or a "
        "checkpoint.";
    return found;
  }
  const auto in_code = [](const Sighting& each) { return each.user_code.empty() ? "" : "at " + each.user_code; };
  // NCCL counts each group's collectives, so only equal numbers compare.
  const auto in_call = [&](const Sighting& each) {
    if (!each.values.contains("step") || each.value("step") != lines.front()->value("step")) return std::string();
    const bool has_one_size =
        is_one_of<std::string>(each.value("detail"), {"ALLREDUCE", "BROADCAST"}) && each.values.contains("size");
    return is_one_of<std::string>(each.value("detail"), {"SEND", "RECV"})
               ? ""
               : fmt::format("in {}{}", each.value("detail"), has_one_size ? " of " + each.value("size") : "");
  };
  if (auto split = split_case(lines, in_call)) return split;
  // The first to give up cuts off the others, wherever they wait.
  if (auto split = split_case(victims, in_code)) return split;
  if (lines.front()->values.contains("name")) {
    found.finding.summary = "Ranks waited in vain for the first rank of their group, usually rank 0, to call NCCL";
    found.finding.fix.text = "Read that rank's log: it had ended, or was still busy with something of its own.";
    return found;
  }
  found.finding.summary = "Ranks waited in a collective until it timed out, and nothing here shows for whom";
  found.finding.alternatives = {Code::collective_mismatch, Code::rank_stalled, Code::mtu_black_hole,
                                Code::gpu_peer_access};
  found.finding.fix.text =
      "Give this the logs of all ranks: one that printed no timeout is the suspect. If the very first collective hung, "
      "suspect the hosts and run `ddpdoctor check`.";
  return found;
}

std::optional<Case> lost_peer_case(const JobLog& job) {
  const auto lines = job.with({Role::lost_peer});
  if (lines.empty()) return std::nullopt;
  Case found{
      {.code = Code::peer_died,
       .fix =
           {.text =
                "These ranks are victims. Give this the log of the one that went, and dmesg of its node. A rank that "
                "runs out of batches early leaves like this too."}},
      lines};
  if (blame_silent(job, silent_ranks(job, lines), found.finding)) {
    found.names_culprits = true;
    found.finding.summary =
        JobLog::culprits_of(found.finding) + " went away without a word, and the others lost their connections";
    return found;
  }
  const auto peer = lines.front()->value("peer");
  JobLog::blame(found.finding, {.host = job.host_of_address(peer)});
  found.finding.summary =
      fmt::format("A rank{} went away, and these logs don't say why", peer.empty() ? "" : " at " + peer);
  return found;
}

}  // namespace ddpdoctor
