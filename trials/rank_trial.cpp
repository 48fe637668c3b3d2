#include "trials/rank_trial.h"

#include <utility>

#include "facts/launch/job.h"
#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// Each step only asks or only waits, so that several trials can take it together.
class RankTrial {
 public:
  RankTrial(Inquiry& inquiry, const RankGroup& group)
      : inquiry_(&inquiry), group_(&group), run_{.ranks = group.front().place.world_size} {
    for (const auto& seat : group)
      opened_.push_back(inquiry.ask(seat.member, OpenRanksRequest{seat.place, inquiry.timing().timeout}));
  }

  void introduce() {
    const auto tickets = collect_tickets();
    if (!run_.has_passed()) return;
    std::vector<IpAddress> addresses(tickets.size());
    for (const auto& [member, place] : *group_) {
      const auto address = place.has_only_ports_in_tickets() ? place.address : IpAddress::loopback();
      std::fill_n(addresses.begin() + place.first_rank, place.ranks, address);
    }
    for (const auto& [member, place] : *group_) {
      RunRanksRequest request{.addresses = addresses};
      for (int rank = place.first_rank; rank < place.first_rank + place.ranks; ++rank) {
        auto& received = request.tickets.emplace_back();
        for (const auto& made : tickets) received.push_back(made[static_cast<std::size_t>(rank)]);
      }
      answers_.push_back(inquiry_->ask(member, request));
    }
  }

  GroupRun finish() {
    await_ranks(*inquiry_, answers_, [&](const auto& done) { inquiry_->wait(done); });
    for (std::size_t i = 0; i < answers_.size(); ++i) {
      auto& answer = *answers_[i];
      if (!answer) continue;
      place_failures((*group_)[i], answer->failures, answer->timed_bytes > 0);
      for (auto& routes : answer->routes) routes.member = (*group_)[i].member;
      run_.add(*answer);
    }
    return run_;
  }

 private:
  // The tickets that each rank made, by rank.
  std::vector<Tickets> collect_tickets() {
    std::vector<Tickets> tickets(static_cast<std::size_t>(run_.ranks));
    auto opened = inquiry_->collect(opened_);
    for (std::size_t i = 0; i < opened.size(); ++i) {
      const auto& seat = (*group_)[i];
      auto& own = opened[i].tickets;
      const bool complete =
          std::cmp_equal(own.size(), seat.place.ranks) &&
          std::ranges::all_of(own, [&](const Tickets& each) { return each.size() == tickets.size(); });
      place_failures(seat, opened[i].failures, complete);
      append(run_.failures, opened[i].failures);
      if (complete) std::ranges::move(own, tickets.begin() + seat.place.first_rank);
    }
    return tickets;
  }

  static void place_failures(const Seat& seat, std::vector<RankFailure>& failures, bool did_the_work) {
    if (failures.empty() && !did_the_work) {
      failures.push_back({seat.place.first_rank, RankFault::error, "starting", "its doctor declined the test"});
    }
    for (auto& failure : failures) failure.member = seat.member;
  }

  Inquiry* inquiry_;
  const RankGroup* group_;
  std::vector<Pending<RanksOpened>> opened_;
  std::vector<Pending<GroupRun>> answers_;
  GroupRun run_;
};

RankGroup all_seated(const Roster& roster, const std::function<RankPlace(Position)>& place_of) {
  return seated(roster, everyone(roster), place_of);
}

}  // namespace

RankGroup seated(const Roster& roster, Positions members, const std::function<RankPlace(Position)>& place_of) {
  if (members.size() > 1) {
    const auto first = first_ranks(roster);
    std::ranges::sort(members, {}, [&](Position i) { return first[i]; });
  }
  RankGroup group;
  int ranks = 0;
  for (const auto i : members) {
    auto& place = group.emplace_back(Seat{i, place_of(i)}).place;
    place.ranks = roster[i].launch.local_ranks;
    place.first_rank = std::exchange(ranks, ranks + place.ranks);
  }
  for (auto& seat : group) seat.place.world_size = ranks;
  return group;
}

std::vector<GroupRun> run_groups(Inquiry& inquiry, const std::vector<RankGroup>& groups) {
  std::vector<RankTrial> trials;
  trials.reserve(groups.size());
  for (const auto& group : groups) trials.emplace_back(inquiry, group);
  for (auto& trial : trials) trial.introduce();
  std::vector<GroupRun> runs;
  runs.reserve(trials.size());
  for (auto& trial : trials) runs.push_back(trial.finish());
  return runs;
}

std::vector<std::optional<TaskResult>> perform_task(Inquiry& inquiry, const RankTask& task, double operations,
                                                    const Callback& meanwhile) {
  const auto answers = inquiry.ask_all(TaskRequest{task});
  // Each operation has its own limit on its member. This one is for a member that lives but never answers.
  await_ranks(inquiry, answers, [&](const std::function<bool()>& done) {
    for (const auto start = Clock::now(); !inquiry.is_disturbed() && !done();) {
      if (seconds(since(start)) > operations * seconds(task.limit)) return inquiry.wait(done);
      inquiry.wait_while_busy(done, 1s);
      if (!done()) meanwhile();
    }
  });
  std::vector<std::optional<TaskResult>> results(answers.size());
  for (Position i = 0; i < answers.size(); ++i) {
    if (!*answers[i]) continue;
    results[i] = std::move(*answers[i]);
    for (auto& failure : results[i]->failures) failure.member = i;
  }
  return results;
}

RankGroup job_ranks(const ClusterFacts& facts, Positions members, Backend backend, Tensors tensors,
                    const std::function<void(Position, RankPlace&)>& adjust) {
  const auto ordinals = gpu_ordinals(facts.roster);
  const auto place_of = [&](Position i) {
    RankPlace place{.fabric = backend == Backend::nccl ? Fabric::nccl : Fabric::gloo_tcp,
                    .address = addresses_for(facts, backend)->plan[i].front().address,
                    .gpus = tensors == Tensors::cuda ? ordinals[i] : std::vector<int>{},
                    .is_timed = true};
    if (adjust) adjust(i, place);
    return place;
  };
  return seated(facts.roster, std::move(members), place_of);
}

GroupRun start_job_ranks(Inquiry& inquiry, const ClusterFacts& facts, Backend backend, Tensors tensors,
                         const std::function<void(Position, RankPlace&)>& adjust) {
  return run_groups(inquiry, {job_ranks(facts, everyone(facts.roster), backend, tensors, adjust)}).front();
}

std::vector<TaskResult> measure_rows(Inquiry& inquiry, const std::vector<RankGroup>& groups, const RankTask& task,
                                     const Method& method, const Callback& meanwhile) {
  const double operations = task.step ? 2 * ((1.0 * method.iterations * method.grouped * (1 + method.graph_launches)) +
                                             method.warmups + method.checks + 4)
                                      : 32;
  auto answers = perform_task(inquiry, task, operations, meanwhile);
  std::vector<TaskResult> results;
  for (const auto& group : groups) {
    auto& all = results.emplace_back();
    for (const auto& seat : group) {
      auto& answer = answers[seat.member];
      if (!answer) continue;
      const auto& place = seat.place;
      const auto is_own = [&](int rank) { return rank >= place.first_rank && rank < place.first_rank + place.ranks; };
      const auto is_whole = [&](const Timings& timings) {
        return std::cmp_equal(timings.ranks.size(), place.ranks) &&
               std::ranges::all_of(timings.ranks, is_own, &RankTime::rank) && !timings.samples.empty() &&
               (!timings.wrong.first || is_own(timings.wrong.first->rank));
      };
      if (answer->failures.empty() && task.step && !(is_whole(answer->out_of_place) && is_whole(answer->in_place)))
        answer->failures.push_back(
            {place.first_rank, RankFault::error, "starting", "its doctor declined the row", seat.member});
      all.add(*answer);
    }
  }
  return results;
}

std::optional<GroupRun> try_gloo(Inquiry& inquiry, const AddressPlan& plan) {
  if (total_ranks(inquiry.roster()) > limits::ranks) return std::nullopt;
  std::optional<GroupRun> slowest;
  for (std::size_t mesh = 0; mesh < plan.front().size(); ++mesh) {
    const auto place_of = [&](Position i) { return RankPlace{.address = plan.at(i).at(mesh).address}; };
    auto run = run_groups(inquiry, {all_seated(inquiry.roster(), place_of)}).front();
    if (!run.has_passed()) return run;
    if (!slowest || run.bus_bandwidth < slowest->bus_bandwidth) slowest = std::move(run);
  }
  return slowest;
}

}  // namespace ddpdoctor
