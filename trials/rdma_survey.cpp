
#include <algorithm>

#include "facts/launch/job.h"
#include "predict/node_rails.h"
#include "system/containers.h"
#include "trials/examine.h"

namespace ddpdoctor {
namespace {

// A port with an empty GID is a fault in itself.
std::vector<RdmaTest> tests_between(const NodeRails& sources, const NodeRails& targets) {
  std::vector<RdmaTest> tests;
  const auto partners = counterparts(sources, targets);
  const auto has_gid = [](const NodeRail& end) { return end.port().gid_at(end.rail.gid_index) != nullptr; };
  for (std::size_t k = 0; k < sources.size(); ++k) {
    const auto& from = sources[k];
    if (const auto* to = partners[k]; to != nullptr && has_gid(from) && has_gid(*to))
      tests.push_back({from.member, to->member, from.rail, to->rail, std::min(from.port().mtu, to->port().mtu)});
  }
  return tests;
}

std::vector<RdmaTest> planned_tests(const Roster& roster, const RdmaSurvey& survey) {
  std::vector<RdmaTest> tests;
  for (const auto link : {LinkLayer::infiniband, LinkLayer::ethernet}) {
    std::vector<NodeRails> ring;
    for (const auto& members : members_by_node(roster)) {
      auto rails = those(rails_of(roster, members, survey.rails),
                         [&](const NodeRail& each) { return each.port().link == link; });
      if (!rails.empty()) ring.push_back(std::move(rails));
    }
    for (std::size_t i = 0; i < ring.size() && ring.size() > 1; ++i)
      append(tests, tests_between(ring[i], ring[(i + 1) % ring.size()]));
  }
  return tests;
}

// Takes tests through their stages together, so that their silences overlap.
class RdmaRound {
 public:
  RdmaRound(Inquiry& inquiry, std::vector<RdmaTest>& tests)
      : inquiry_(inquiry), tests_(tests), ends_(2 * tests.size()) {
    for (auto& test : tests) test.result = {.outcome = RdmaOutcome::passed};
  }

  void run() {
    const auto& roster = inquiry_.roster();
    stage([&](std::size_t key, const RdmaTest& test, bool is_source) {
      return RdmaOpenRequest{key, is_source ? test.from_rail : test.to_rail, is_source, inquiry_.timing().patience()};
    });
    const auto opened = ends_;
    stage([&](std::size_t key, const RdmaTest& test, bool is_source) {
      return RdmaConnectRequest{key, roster[is_source ? test.to : test.from].id,
                                is_source ? test.to_rail : test.from_rail,
                                opened[key ^ 1U]->value_or(RdmaNews{}).ticket, test.mtu};
    });
    stage([&](std::size_t key, const RdmaTest& /*test*/, bool /*is_source*/) { return RdmaRunRequest{key}; });
  }

 private:
  // A test's source has an even key, and its target the next.
  template <class MakeRequest>
  void stage(const MakeRequest& request_for) {
    for (std::size_t i = 0; i < tests_.size(); ++i) {
      if (!tests_[i].has_passed()) continue;
      ends_[(2 * i) + 1] = inquiry_.ask(tests_[i].to, request_for((2 * i) + 1, tests_[i], false));
      ends_[2 * i] = inquiry_.ask(tests_[i].from, request_for(2 * i, tests_[i], true));
    }
    for (std::size_t i = 0; i < tests_.size(); ++i) {
      auto& test = tests_[i];
      if (test.has_passed()) test.result = inquiry_.collect<RdmaNews>({ends_[2 * i]}).front().result;
      if (!test.has_passed()) continue;  // and the target would only wait in vain
      const auto at_target = inquiry_.collect<RdmaNews>({ends_[(2 * i) + 1]}).front().result;
      test.failed_at_target = at_target.outcome != RdmaOutcome::passed;
      if (test.failed_at_target) test.result = at_target;
    }
  }

  Inquiry& inquiry_;
  std::vector<RdmaTest>& tests_;
  std::vector<Pending<RdmaNews>> ends_;
};

// A switch with a smaller MTU than the ports passes the ping-pong and drops the writes.
void try_smaller_packets(Inquiry& inquiry, std::vector<RdmaTest>& tests) {
  for (const int mtu : {1024, 256}) {
    std::vector<RdmaTest*> failed;
    std::vector<RdmaTest> again;
    for (auto& test : tests) {
      if (test.result.outcome != RdmaOutcome::write_failed || test.passing_mtu != 0 || test.mtu <= mtu) continue;
      failed.push_back(&test);
      again.emplace_back(test).mtu = mtu;
    }
    if (again.empty() || !inquiry.confirm()) continue;
    RdmaRound(inquiry, again).run();
    for (std::size_t i = 0; i < again.size(); ++i) failed[i]->passing_mtu = again[i].has_passed() ? mtu : 0;
  }
}

}  // namespace

std::vector<RdmaTest> test_rdma_pairs(Inquiry& inquiry, const std::vector<std::vector<Rail>>& rails,
                                      const Pairs& pairs) {
  const auto& roster = inquiry.roster();
  std::vector<RdmaTest> tests;
  for (const auto& [from, to] : pairs)
    append(tests, tests_between(rails_of(roster, {from}, rails), rails_of(roster, {to}, rails)));
  RdmaRound(inquiry, tests).run();
  inquiry.confirm();  // which closes the ends
  return tests;
}

RdmaSurvey survey_rdma(Inquiry& inquiry, std::vector<std::vector<Rail>> rails) {
  RdmaSurvey survey{std::move(rails)};
  survey.tests = planned_tests(inquiry.roster(), survey);
  RdmaRound(inquiry, survey.tests).run();
  try_smaller_packets(inquiry, survey.tests);
  inquiry.confirm();
  return survey;
}

}  // namespace ddpdoctor
