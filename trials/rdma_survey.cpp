
#include <algorithm>

#include "facts/launch/job.h"
#include "system/containers.h"
#include "trials/examine.h"

namespace ddpdoctor {
namespace {

struct NodeRail {
  Position member;
  Rail rail;
  const RdmaPort* port;
};

// Each port once. One with an empty GID is a fault in itself.
std::vector<NodeRail> rails_of(const Roster& roster, const Positions& members,
                               const std::vector<std::vector<Rail>>& rails, LinkLayer link) {
  std::vector<NodeRail> found;
  for (const auto i : members) {
    for (const auto& rail : rails[i]) {
      const auto& port = roster[i].host.rdma.ports[rail.port];
      const bool is_new =
          std::ranges::none_of(found, [&](const NodeRail& known) { return known.port->name() == port.name(); });
      if (is_new && port.link == link) found.push_back({i, rail, &port});
    }
  }
  return found;
}

std::vector<RdmaTest> tests_between(const std::vector<NodeRail>& sources, const std::vector<NodeRail>& targets) {
  std::vector<RdmaTest> tests;
  for (std::size_t k = 0; k < sources.size(); ++k) {
    // Rails may be separate networks, so a name is trusted before a place in the list.
    const auto& from = sources[k];
    const auto* named =
        first_where(targets, [&](const NodeRail& each) { return each.port->name() == from.port->name(); });
    if (named == nullptr && k >= targets.size()) continue;
    const auto& to = named != nullptr ? *named : targets[k];
    if (from.port->gid_at(from.rail.gid_index) == nullptr || to.port->gid_at(to.rail.gid_index) == nullptr) continue;
    tests.push_back({from.member, to.member, from.rail, to.rail, std::min(from.port->mtu, to.port->mtu)});
  }
  return tests;
}

std::vector<RdmaTest> planned_tests(const Roster& roster, const RdmaSurvey& survey) {
  std::vector<RdmaTest> tests;
  for (const auto link : {LinkLayer::infiniband, LinkLayer::ethernet}) {
    std::vector<std::vector<NodeRail>> ring;
    for (const auto& members : members_by_node(roster)) {
      if (auto rails = rails_of(roster, members, survey.rails, link); !rails.empty()) ring.push_back(std::move(rails));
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
  for (const auto link : {LinkLayer::infiniband, LinkLayer::ethernet}) {
    for (const auto& [from, to] : pairs)
      append(tests, tests_between(rails_of(roster, {from}, rails, link), rails_of(roster, {to}, rails, link)));
  }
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
