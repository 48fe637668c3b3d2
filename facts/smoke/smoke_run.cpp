#include "facts/smoke/smoke_run.h"

#include "facts/limits.h"
#include "facts/run.h"

namespace ddpdoctor {

bool fits(const LinkSurvey& survey, const Roster& roster) {
  return std::ranges::all_of(survey.tests, [&](const LinkTest& test) {
    return test.from != test.to && std::max(test.from, test.to) < roster.size();
  });
}

bool fits(const SmokeFacts& smoke, const Roster& roster) {
  const auto are_placed = [&](const auto& facts) {
    return std::ranges::all_of(facts, [&](const auto& fact) { return fact.member < roster.size(); });
  };
  const auto is_of = [&](const GroupTest& test, int ranks) {
    return are_placed(test.failures) && (!test.row || is_consistent(*test.row, ranks));
  };
  const auto is_a_part = [&](const PartTest& part) {
    return !part.members.empty() && std::ranges::max(part.members) < roster.size() &&
           is_of(part.test, ranks_of(roster, part.members));
  };
  const auto has_ends = [&](const Outage& outage) { return fits(LinkSurvey{.tests = {outage.test}}, roster); };
  const auto& soak = smoke.soak;
  return are_placed(smoke.nodes) && are_placed(smoke.products) && smoke.links.size() <= 1 + limits::rdma_ports &&
         std::ranges::all_of(smoke.links, [&](const LinkSurvey& survey) { return fits(survey, roster); }) &&
         (!smoke.collective || is_of(*smoke.collective, total_ranks(roster))) &&
         std::ranges::all_of(smoke.parts, is_a_part) && std::ranges::all_of(smoke.node_tests, is_a_part) &&
         are_placed(smoke.copies) && (smoke.health.empty() || smoke.health.size() == roster.size()) &&
         (!soak || (are_placed(soak->endurances) && std::ranges::all_of(soak->outages, has_ends)));
}

}  // namespace ddpdoctor
