#pragma once

#include "check/inquiry.h"

namespace ddpdoctor {

// Runs real Gloo on every rank, over each mesh of the plan in turn. Nothing where there are too many ranks.
std::optional<GlooRun> try_gloo(Inquiry& inquiry, const AddressPlan& plan);

// The same over the first mesh only. The ranks stay connected for tasks.
GlooRun start_gloo(Inquiry& inquiry, const AddressPlan& plan);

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
