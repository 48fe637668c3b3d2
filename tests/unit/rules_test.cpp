#include "diagnosis/rules.h"

#include <algorithm>
#include <numeric>

#include <gtest/gtest.h>

#include "diagnosis/network/rules.h"
#include "diagnosis/ranks/rules.h"
#include "predict/gloo_addresses.h"
#include "probes/network/profile.h"
#include "tests/unit/chance.h"
#include "tests/unit/sample.h"

namespace ddpdoctor {
namespace {

PathResult refused() { return {.connection = {.contact = Contact::refused}}; }

void choose(RunFacts& facts, Position member, const NetDevice& device) {
  facts.exam.profiles[member].gloo.devices = facts.exam.addresses->survey.plan[member] = {device};
}

TEST(Rules, ASoundRunPassesAtAnySize) {
  for (const int nodes : {1, 2, 3, 64}) {
    EXPECT_EQ(verdicts(sound_run(nodes)), "");
    EXPECT_EQ(judge(sound_run(nodes)).verdict, Verdict::pass);
  }
}

TEST(Rules, WhatWasNotTestedIsNeverPassed) {
  auto facts = sound_run(3);
  fail_paths(facts, {}, [](const Path& path) { return path.to == 1; });
  EXPECT_EQ(judge(facts).verdict, Verdict::incomplete);
}

TEST(Rules, TheMinorityFamilyIsAtFaultEvenIfItIsIpv4) {
  auto facts = sound_run(3);
  choose(facts, 0, {"eth0", address("fd00::1")});
  choose(facts, 1, {"eth0", address("fd00::2")});
  EXPECT_EQ(verdicts(facts), "error address-family-mismatch n3");
}

TEST(Rules, ABlockedPathThatGlooNeverDialsIsOnlyAWarning) {
  auto facts = sound_run(4);
  fail_paths(facts, refused(), [](const Path& path) { return path.to == 3; });
  EXPECT_EQ(verdicts(facts), "warning port-blocked n4");
}

TEST(Rules, SlowNameLookupsAloneAreAWarning) {
  auto facts = sound_run(2);
  facts.exam.profiles[1].own_name->took = 5s;
  EXPECT_EQ(verdicts(facts), "warning hostname-unresolved n2");
}

TEST(Rules, AWrongSumBlamesNobodyAndACrashExplainsItsVictims) {
  auto facts = sound_run(3);
  auto& failures = facts.exam.addresses->gloo->failures;
  failures.push_back({.rank = 0, .fault = RankFault::wrong_value, .step = "allreduce", .member = 0});
  EXPECT_EQ(verdicts(facts), "error data-corruption");
  failures.push_back({.rank = 2, .fault = RankFault::crashed, .member = 2});
  EXPECT_EQ(verdicts(facts), "error peer-died n3");
}

TEST(Rules, ATimeoutExplainsTheConnectionThatItClosed) {
  auto facts = sound_run(2);
  facts.exam.addresses->gloo->failures = {{.rank = 0, .fault = RankFault::cut_off, .member = 0},
                                          {.rank = 1, .fault = RankFault::timeout, .member = 1}};
  EXPECT_EQ(verdicts(facts), "error collective-timeout");
  facts.exam.addresses->gloo->failures.pop_back();
  EXPECT_EQ(verdicts(facts), "error collective-failed");
}

TEST(Rules, LocksThatOtherNodesDoNotSee) {
  auto facts = sound_run(2);
  facts.exam.store.reset();
  for (auto& member : facts.roster) member.launch.store_file = "/nfs/store";
  facts.exam.file_views = {{.answered = true}, {.answered = true, .unlocked = {facts.roster[0].id}}};
  EXPECT_EQ(verdicts(facts), "error file-store-not-shared n2");
}

TEST(Rules, AFixIsVerifiedOnlyIfGlooPassedWithIt) {
  auto facts = sound_run(3);
  facts.exam.address_remedy = facts.exam.addresses;
  choose(facts, 2, {"eth1", address("fd00::3")});
  facts.exam.addresses->gloo.reset();
  EXPECT_TRUE(judge(facts).findings.at(0).fix.verified);
  facts.exam.address_remedy->gloo->failures.emplace_back();
  EXPECT_FALSE(judge(facts).findings.at(0).fix.verified);
}

TEST(Rules, AFixIsNoLongerTriedOnceAValueChangesOrIsLost) {
  const auto tried_with = [](const std::string& port) {
    Fix fix;
    fix.change("n1", "MASTER_PORT", port);
    fix.mark_tried("it passes");
    return fix;
  };
  auto fix = tried_with("1");
  fix.merge(tried_with("1"));
  EXPECT_TRUE(fix.verified);
  fix.merge(tried_with("2"));
  EXPECT_EQ(std::tuple(fix.verified, fix.tried), std::tuple(false, ""));
  fix = tried_with("1");
  fix.change("n1", "MASTER_PORT", "2");
  EXPECT_EQ(std::tuple(fix.verified, fix.tried), std::tuple(false, ""));
}

TEST(RulesProperty, OneFaultyNodeIsBlamedAndNeverItsVictims) {
  Chance chance;
  for (int i = 0; i < 300; ++i) {
    auto facts = sound_run(chance.between(3, 12));
    const auto culprit = chance.below(facts.roster.size());
    const bool inbound = chance.below(2) == 0;
    const bool outbound = !inbound || chance.below(2) == 0;
    const std::array results{refused(), PathResult{.outcome = PathOutcome::corrupted},
                             PathResult{.outcome = PathOutcome::stalled, .mtu = 9000, .passing_mtu = 1500}};
    fail_paths(facts, results.at(chance.below(results.size())),
               [&](const Path& path) { return (inbound && path.to == culprit) || (outbound && path.from == culprit); });
    const auto findings = judge(facts).findings;
    ASSERT_EQ(findings.size(), 1) << verdicts(facts);
    ASSERT_EQ(findings[0].nodes, Strings{facts.roster[culprit].node}) << verdicts(facts);
  }
}

TEST(RulesProperty, TheFixForAnyRanksNumbersThemCorrectly) {
  Chance chance;
  for (int i = 0; i < 1000; ++i) {
    const int size = chance.between(2, 7);
    auto facts = sound_run(size);
    for (Position member = 1; member < facts.roster.size(); ++member) {
      facts.roster[member].launch.index.value = chance.between(-1, size + 1);
    }
    const auto findings = judge(facts).findings;
    ASSERT_EQ(findings.empty(), is_numbered_correctly(facts.roster));
    for (const auto& finding : findings) {
      for (auto& member : facts.roster) {
        if (!finding.fix.env.contains(member.node)) continue;
        member.launch.index.value = std::stoi(*finding.fix.env.at(member.node).at("RANK"));
      }
    }
    ASSERT_EQ(verdicts(facts), "");
  }
}

TEST(Candidates, TheFastestSharedNetworkComesFirstAndBridgesNever) {
  auto facts = sound_run(2);
  for (std::size_t i = 0; i < 2; ++i) {
    auto& interfaces = facts.roster[i].host.interfaces;
    const auto last = std::to_string(i + 1);
    interfaces[1].speed = Rate::from_megabits(1000);
    interfaces.push_back({"docker0", {{address("172.17.0." + last), 16}}, true, 1500, Rate::from_megabits(1e6)});
    interfaces.push_back({"ib" + last, {{address("10.9.0." + last), 24}}, true, 4092, Rate::from_megabits(1e5)});
  }
  const auto plans = candidate_plans(facts.roster, AddressPlan(2));
  ASSERT_EQ(plans.size(), 2);
  EXPECT_EQ(ifname_value(plans[0][1]), "ib2");
  EXPECT_EQ(ifname_value(plans[1][1]), "eth0");
}

TEST(GlooChoice, FollowsPyTorch) {
  const auto host = sound_run(1).roster[0].host;
  const auto own = [&](const IpAddress& candidate) { return host.is_local(candidate); };
  EXPECT_EQ(gloo_interface_names("e"), Strings{});
  EXPECT_EQ(gloo_interface_names("eth0,ib0,"), (Strings{"eth0", "ib0"}));
  EXPECT_EQ(choose_by_names(host, {"eth0", "eth"}).not_found, Strings{"eth"});
  EXPECT_EQ(choose_by_hostname(host, {"n1", {address("fd00::9"), address("10.0.0.1")}}, own).devices.at(0).interface,
            "eth0");
  EXPECT_EQ(choose_by_hostname(host, {"n1", {address("10.5.5.5")}}, own).basis, Basis::fallback);
}

TEST(RankFailures, EveryKindOfFaultHasAFinding) {
  for (const auto fault : all_values<RankFault>())
    EXPECT_EQ(rank_failure_findings(sound_run(2).roster, {{.fault = fault}}, Backend::nccl).size(), 1)
        << name_of(fault);
}

}  // namespace
}  // namespace ddpdoctor
