#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "facts/cluster.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

// One member's part of a group of ranks.
struct Seat {
  Position member = 0;
  RankPlace place;
};
using RankGroup = std::vector<Seat>;

// The members with all their ranks, numbered in the job's order. `place_of` gives the rest of each place.
RankGroup seated(const Roster& roster, Positions members, const std::function<RankPlace(Position)>& place_of);

// Runs the groups side by side. No two may share a member. The ranks stay connected for tasks.
std::vector<GroupRun> run_groups(Inquiry& inquiry, const std::vector<RankGroup>& groups);

// Runs real Gloo on every rank, over each mesh of the plan in turn. Nothing where there are too many ranks.
std::optional<GroupRun> try_gloo(Inquiry& inquiry, const AddressPlan& plan);

// These members' ranks on the addresses and GPUs that the job would have, for timed tasks. `adjust` may change each
// place.
RankGroup job_ranks(const ClusterFacts& facts, Positions members, Backend backend, Tensors tensors,
                    const std::function<void(Position, RankPlace&)>& adjust = {});
// Starts those of all members.
GroupRun start_job_ranks(Inquiry& inquiry, const ClusterFacts& facts, Backend backend, Tensors tensors,
                         const std::function<void(Position, RankPlace&)>& adjust = {});

// What each group's ranks made of a row of a sweep, or of its hops. A member that gave less than its part has failed.
std::vector<TaskResult> measure_rows(Inquiry& inquiry, const std::vector<RankGroup>& groups, const RankTask& task,
                                     const Method& method, const Callback& meanwhile);

// Has every member's ranks perform a task of about so many operations, and gives the answers that came. `meanwhile` is
// called about once a second.
std::vector<std::optional<TaskResult>> perform_task(Inquiry& inquiry, const RankTask& task, double operations,
                                                    const Callback& meanwhile);

// Waits for the members' answers. After one failure the others have little to add, and may only time out. A stalled
// rank is the exception: its watchdog names it a second after its victims' timeouts.
template <class Answer, class Wait>
void await_ranks(Inquiry& inquiry, const std::vector<Pending<Answer>>& answers, const Wait& wait) {
  const auto has_failed = [](const Pending<Answer>& answer) {
    return *answer && std::ranges::any_of((*answer)->failures, &RankFailure::ends_the_rank);
  };
  wait([&] { return all_in(answers) || std::ranges::any_of(answers, has_failed); });
  inquiry.wait_while_busy([&] { return all_in(answers); }, 1500ms);
}

}  // namespace ddpdoctor
