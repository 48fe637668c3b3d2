#include "facts/smoke/smoke_run.h"

#include "facts/limits.h"
#include "facts/run.h"

namespace ddpdoctor {

bool fits(const SmokeFacts& smoke, const Roster& roster) {
  const auto is_placed = [&](const auto& fact) { return fact.member < roster.size(); };
  const auto is_a_pair = [&](const LinkTest& test) {
    return test.from != test.to && std::max(test.from, test.to) < roster.size();
  };
  const auto has_pairs = [&](const LinkSurvey& survey) { return std::ranges::all_of(survey.tests, is_a_pair); };
  const auto& group = smoke.collective;
  return std::ranges::all_of(smoke.nodes, is_placed) && std::ranges::all_of(smoke.products, is_placed) &&
         smoke.links.size() <= 1 + limits::rdma_ports && std::ranges::all_of(smoke.links, has_pairs) &&
         (!group || (std::ranges::all_of(group->failures, is_placed) &&
                     (!group->row || is_consistent(*group->row, total_ranks(roster)))));
}

}  // namespace ddpdoctor
