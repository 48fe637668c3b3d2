#include "diagnosis/process/watch_rules.h"

#include "diagnosis/process/job_outcome.h"
#include "diagnosis/rules.h"
#include "facts/launch/job.h"

namespace ddpdoctor {
namespace {

Finding lost_nodes(const WatchNews& news) {
  return {.code = Code::peer_died,
          .nodes = news.lost,
          .summary = news.is_loss_sure ? fmt::format("{} {} cut off or down: not even a connection gets through",
                                                     host_list(news.lost), news.lost.size() == 1 ? "is" : "are")
                                       : fmt::format("Nothing gets through between {} any more", list_of(news.lost)),
          .fix = {.text = "Check that node's link, its switch port, and whether the node is up. `ddpdoctor smoke` "
                          "tests it before the next job."},
          .stage = Stage::processes,
          .is_undetermined = !news.is_loss_sure,
          .symptom = ""};
}

Finding killed(Strings nodes, std::string summary) {
  return {.code = Code::peer_died,
          .nodes = std::move(nodes),
          .summary = std::move(summary),
          .fix = {.text = "See dmesg and the scheduler's log there. The kernel sends SIGKILL when memory runs out."},
          .stage = Stage::logs,
          .symptom = ""};
}

}  // namespace

bool is_fix_to_apply(const Finding& finding, bool allows_workarounds) {
  const auto costs_speed = [](Workaround each) { return each != Workaround::interfaces && each != Workaround::gid; };
  const auto& fix = finding.fix;
  return finding.is_error() && !fix.tried.empty() && !(fix.env.empty() && fix.flags.empty()) &&
         (allows_workarounds || std::ranges::none_of(finding.workarounds, costs_speed));
}

bool is_fatal(const Finding& finding, const RunFacts& facts) {
  const auto is_misread = [](const Member& member) {
    return std::ranges::count(member.launch.problems, Flaw::not_understood, &LaunchProblem::flaw) > 0;
  };
  // These are about the doctors, or about a job that is only slow.
  const auto harmless = {Code::missing_ranks, Code::join_refused, Code::peer_died,
                         Code::rank_stalled,  Code::slow_link,    Code::route_mismatch};
  if (!finding.is_error() || finding.is_undetermined || contains(harmless, finding.code) ||
      std::ranges::any_of(facts.roster, is_misread))
    return false;
  // A job on NCCL may never use Gloo, and only NCCL's own run shows that it can't do without a device.
  if (finding.stage <= Stage::rendezvous) return true;
  if (finding.stage <= Stage::collectives) return !uses_nccl(facts.roster);
  return finding.trips(Stage::nccl) && std::ranges::any_of(facts.devices.nccl_nodes, [](const NcclTrial& each) {
           return !each.has_passed_as_it_is();
         });
}

std::optional<Finding> watch_finding(const RunFacts& facts) {
  const auto& news = facts.news.value();
  if (news.event != WatchEvent::advancing && !news.lost.empty()) return lost_nodes(news);
  for (const auto& job : running_jobs(facts)) {
    auto finding = judge_job(job, facts).finding;
    if (!finding) continue;
    // Ranks end one by one, and rank 0 often has a model to save after the others have gone.
    const bool is_about_presence =
        is_one_of(finding->code, {Code::missing_ranks, Code::master_unreachable, Code::orphan_process});
    if (is_about_presence && finding->symptoms.empty()) continue;
    // A routine look can come upon a pause, which has a look of its own.
    const bool is_of_a_running_job =
        finding->code == Code::slow_rank || (finding->code == Code::collective_mismatch && finding->symptoms.empty());
    if (news.event == WatchEvent::advancing && !is_of_a_running_job) continue;
    finding->stage = Stage::processes;
    return finding;
  }
  return std::nullopt;
}

bool is_beyond_recovery(const Finding& finding, const WatchNews& news) {
  if (!finding.is_error() || news.event == WatchEvent::advancing) return false;
  // A call that ended with garbage has nobody waiting in it.
  if (finding.code == Code::collective_mismatch) return !finding.symptoms.empty();
  return news.event == WatchEvent::overdue && is_one_of(finding.code, {Code::peer_died, Code::missing_ranks});
}

bool is_own_cause(const Finding& finding) {
  if (finding.code == Code::peer_died) return finding.is_error() && !finding.ranks.empty();
  return finding.is_error() &&
         !is_one_of(finding.code, {Code::collective_timeout, Code::rank_stalled, Code::job_cancelled});
}

std::optional<Finding> root_cause(const WatchNews& news, const Findings& from_logs,
                                  const std::optional<Finding>& stall) {
  if (!news.lost.empty()) return lost_nodes(news);
  const auto* logged = first_where(from_logs, [](const Finding& each) { return each.is_error(); });
  const bool is_only_a_wait = logged == nullptr || !is_own_cause(*logged) || logged->code == Code::collective_mismatch;
  // The logs can also hold a failure after which torchrun started the job again.
  const bool was_ended = !news.ends.empty() && news.ends.front().was_asked;
  if (stall && (is_only_a_wait || stall->is_error() || was_ended)) {
    auto cause = *stall;
    cause.severity = Severity::error;
    return cause;
  }
  if (logged != nullptr && logged->code != Code::peer_died && is_own_cause(*logged)) return *logged;
  // With no launcher above it, a rank that is killed leaves no line.
  if (const auto* end = first_where(news.ends, [](const JobEnd& each) { return each.signal != 0 && !each.was_asked; });
      end != nullptr && end == news.ends.data())
    return killed({end->node}, fmt::format("The job's process on {} {}", end->node, end->exit));
  if (!news.vanished.empty() && (logged == nullptr || !is_own_cause(*logged) || logged->nodes.empty()))
    return killed(news.vanished,
                  fmt::format("The job on {} disappeared without an exit status, and so did ddpdoctor there",
                              host_list(news.vanished)));
  return logged != nullptr ? std::optional(*logged) : std::nullopt;
}

}  // namespace ddpdoctor
