#include "trials/job_trials.h"

#include "diagnosis/job/rules.h"
#include "diagnosis/judge.h"
#include "diagnosis/torch/rules.h"
#include "system/crypto.h"

namespace ddpdoctor {
namespace {

// Long enough for those that share a fault to say so, and for a launcher to sum up.
constexpr Duration time_for_last_words = 1500ms;

// Every member gets all the facts, and after a few logs more say nothing new.
void drop_later_logs(std::vector<RehearsalPart>& parts) {
  constexpr int most_logs = 8;
  int kept = 0;
  for (const auto end :
       {RehearsalEnd::failed, RehearsalEnd::timed_out, RehearsalEnd::finished, RehearsalEnd::stopped}) {
    for (auto& part : parts) {
      if (part.end == end && !part.log.empty() && ++kept > most_logs) part.log.clear();
    }
  }
}

}  // namespace

void examine_job(Inquiry& inquiry, ClusterFacts& facts) {
  const auto has_job = [](const Member& member) { return member.launch.job_test != JobTest::none; };
  if (std::ranges::none_of(facts.roster, has_job)) return;
  auto views = inquiry.collect(inquiry.ask_all(JobRequest{inquiry.timing().timeout}));
  if (inquiry.confirm()) facts.job = JobViews::of(std::move(views));
}

void rehearse(Inquiry& inquiry, RunFacts& facts) {
  if (facts.job.members.empty() || inquiry.is_disturbed()) return;
  const auto findings = all_findings(facts);
  if (!obstacle_to_rehearsal(facts, findings).detail.empty()) return;
  const auto& roster = facts.roster;
  const bool is_cpu_job = has_only_cpu_pytorch(facts);
  RehearsalPlan plan{.id = random_id(),
                     .backend = is_cpu_job ? Backend::gloo : backend_of(roster),
                     .tensors = is_cpu_job ? Tensors::cpu : tensors_of(roster),
                     .world_size = total_ranks(roster),
                     // The launcher and then the ranks import PyTorch, often from a network file system.
                     .limit = (2 * inquiry.timing().timeout) + 10s};
  Rehearsal rehearsal{.backend = plan.backend};
  const auto first = first_ranks(roster);
  const auto local = gpu_ordinals(roster);
  const auto start = Clock::now();
  std::vector<Pending<RehearsalPart>> parts;
  for (Position i = 0; i < roster.size(); ++i) {
    plan.changes = rehearsal.fixes.emplace_back(changes_to_rehearse(findings, roster[i].node));
    // An elastic job would wait for more.
    if (roster[i].launch.least_count) plan.changes[roster[i].launch.count.name] = std::to_string(roster.size());
    plan.first_rank = first[i];
    plan.local_ranks = local[i];
    parts.push_back(inquiry.ask(i, RehearsalRequest{plan}));
  }
  const auto has_failed = [](const Pending<RehearsalPart>& part) { return *part && !(*part)->has_passed(); };
  inquiry.wait([&] { return all_in(parts) || std::ranges::any_of(parts, has_failed); }, 10s);
  inquiry.wait_while_busy([&] { return all_in(parts); }, time_for_last_words);
  if (!all_in(parts)) inquiry.ask_all(StopRehearsalRequest{});
  rehearsal.parts = inquiry.collect(parts);
  rehearsal.took = since(start);
  drop_later_logs(rehearsal.parts);
  if (inquiry.confirm()) facts.rehearsal = std::move(rehearsal);
}

}  // namespace ddpdoctor
