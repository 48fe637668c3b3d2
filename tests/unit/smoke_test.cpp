
#include <filesystem>

#include <gtest/gtest.h>

#include "diagnosis/judge.h"
#include "diagnosis/smoke/rules.h"
#include "facts/limits.h"
#include "predict/paths.h"
#include "probes/host/host.h"
#include "report/terminal/sections.h"
#include "report/terminal/terminal.h"
#include "system/crypto.h"
#include "system/files.h"
#include "system/text/phrases.h"
#include "tests/unit/chance.h"
#include "tests/unit/sample.h"
#include "workloads/matrix_product.h"

namespace ddpdoctor {
namespace {

RunFacts tested(int nodes, const Measure& measure, std::size_t rounds = SIZE_MAX) {
  auto facts = smoke_run(nodes, measure, rounds);
  retest(facts, measure);
  return facts;
}

Measure slow_where(const std::function<bool(Position from, Position to)>& is_slow) {
  return [=](Position from, Position to, bool /*is_alone*/) { return at_megabits(is_slow(from, to) ? 300 : 1000); };
}

Measure sound() {
  return slow_where([](Position /*from*/, Position /*to*/) { return false; });
}

TEST(Pairing, AllPairsMeetOnceAndNobodyTwiceInARound) {
  for (std::size_t count = 2; count < 40; ++count) {
    std::set<std::pair<std::size_t, std::size_t>> met;
    for (std::size_t round = 0; round < round_count(count); ++round) {
      std::set<std::size_t> busy;
      for (const auto& [a, b] : round_of_pairs(count, round))
        ASSERT_TRUE(busy.insert(a).second && busy.insert(b).second && met.insert(std::minmax(a, b)).second);
      ASSERT_LT(*busy.rbegin(), count);
    }
    EXPECT_EQ(met.size(), count * (count - 1) / 2);
    EXPECT_EQ(round_count(count), count % 2 == 0 ? count - 1 : count);
  }
}

TEST(Pairing, ASampledCheckNamesAnyNodeAndSaysThatItSampled) {
  constexpr int nodes = limits::fully_tested + 9;
  for (Position culprit = 0; culprit + 1 < nodes; ++culprit) {
    auto facts = sound_run(nodes);
    fail_paths(facts, {.outcome = PathOutcome::wrong_host}, [&](const Path& path) { return path.to == culprit; });
    ASSERT_EQ(verdicts(facts), "error unreachable-address " + facts.roster[culprit].node);
  }
  const auto facts = sound_run(nodes);
  EXPECT_EQ(paths_of(facts.roster, facts.exam.addresses->survey.plan).size(), 6 * nodes);
  EXPECT_NE(judge(facts).stages[2].detail.find("sample"), std::string::npos);
}

TEST(LinksProperty, SlowNodesAreNamedExactlyThroughNoise) {
  Chance chance;
  for (int i = 0; i < 100; ++i) {
    const int nodes = chance.between(4, 40);
    const bool is_sampled = nodes >= 16 && chance.below(2) == 0;
    std::set<Position> slow;
    for (int n = chance.between(0, std::max(nodes / 8, 1)); n > 0; --n)
      slow.insert(chance.below(static_cast<std::size_t>(nodes)));
    const auto direction = chance.below(3);
    const auto measure = [&](Position from, Position to, bool /*is_alone*/) {
      const bool is_slow = (direction != 0 && slow.contains(from)) || (direction != 1 && slow.contains(to));
      return at_megabits((is_slow ? 3 : 10) * chance.between(85, 110));
    };
    const auto facts = tested(nodes, measure, is_sampled ? 3 : SIZE_MAX);
    Strings names;
    for (const auto node : slow) names.push_back(facts.roster[node].node);
    ASSERT_EQ(verdicts(facts), slow.empty() ? "" : "error slow-node " + host_list(names)) << i;
  }
}

TEST(Links, CongestionIsNotBlamedOnANode) {
  const auto measure = [](Position from, Position /*to*/, bool is_alone) {
    return at_megabits(from == 2 && !is_alone ? 200 : 1000);
  };
  EXPECT_EQ(verdicts(tested(8, measure)), "");
  EXPECT_EQ(verdicts(smoke_run(8, measure)), "warning slow-node n3");
  EXPECT_EQ(judge(smoke_run(8, measure)).fitness->undetermined, Strings{"n3"});
}

TEST(Links, ANodeOnTheLineDoesNotTakeItsPartnersWithIt) {
  const auto measure = [](Position from, Position to, bool /*is_alone*/) {
    return at_megabits(from != 2 ? 1000 : to % 2 == 0 ? 890 : 910);
  };
  EXPECT_EQ(verdicts(tested(8, measure)), "");
}

TEST(Links, ThreeNodesTellANodeFromALink) {
  EXPECT_EQ(verdicts(tested(3, slow_where([](Position from, Position to) { return from == 2 && to != 2; }))),
            "error slow-node n3");
  EXPECT_EQ(verdicts(tested(3, slow_where([](Position from, Position to) { return from + to == 1; }))),
            "error slow-link n[1-2]");
}

TEST(Links, ANodeThatIsSlowWithSomePartnersIsUndeterminedAndTheyAreNot) {
  for (const Position partners : {3U, 6U}) {
    const auto facts = tested(8, slow_where([&](Position from, Position to) { return from == 7 && to < partners; }));
    EXPECT_EQ(verdicts(facts), "warning slow-link n8");
    EXPECT_EQ(judge(facts).fitness->good.size(), 7U);
  }
}

TEST(Fitness, AMinorityAdmitsAndCondemnsNobody) {
  auto facts = smoke_run(2, sound());
  facts.dropouts = {{{"a", Leaving::froze}, "n3", "n3"}};
  EXPECT_EQ(judge(facts).fitness->bad, Strings{"n3"});
  facts.dropouts.push_back({{"b", Leaving::froze}, "n4", "n4"});
  EXPECT_EQ(judge(facts).fitness->undetermined, words("n1 n2 n3 n4"));
}

TEST(Links, BusyIsNotSlow) {
  const auto measure = slow_where([](Position from, Position /*to*/) { return from == 1; });
  auto facts = tested(5, measure);
  facts.smoke->nodes[1].load.traffic = Rate::from_megabits(650);
  EXPECT_EQ(verdicts(facts), "info node-busy n2");
  facts.smoke->nodes[1].load.traffic = Rate::from_megabits(120);
  EXPECT_EQ(verdicts(facts), "error slow-node n2");
  const auto starved = [&](Position from, Position to, bool is_alone) {
    auto result = measure(from, to, is_alone);
    result.was_starved = from == 1;
    return result;
  };
  EXPECT_EQ(verdicts(tested(5, starved)), "info node-busy n2");
}

TEST(Links, AStreamThatFillsACoreFallsShortOnlyUnderHalf) {
  const auto second_sends = [](double megabits, bool fills_its_core) {
    return tested(5, [=](Position from, Position /*to*/, bool /*is_alone*/) {
      auto result = at_megabits(from == 1 ? megabits : 1000);
      result.was_cpu_bound = from != 1 || fills_its_core;
      return result;
    });
  };
  EXPECT_EQ(verdicts(second_sends(600, true)), "");
  EXPECT_NE(judge(second_sends(600, true)).summary.find("above what one core can send"), std::string::npos);
  EXPECT_EQ(verdicts(second_sends(600, false)), "error slow-node n2");
  EXPECT_EQ(verdicts(second_sends(400, true)), "error slow-node n2");
}

TEST(Links, LossIsTheCauseAndSlownessItsSymptom) {
  const auto measure = [](Position from, Position to, bool /*is_alone*/) {
    auto result = at_megabits(from == 3 || to == 3 ? 100 : 1000);
    result.losses = {1000, to == 3 ? 30U : 0U};
    return result;
  };
  EXPECT_EQ(verdicts(tested(6, measure)), "error packet-loss n4");
}

TEST(Links, ATestOfAFewPacketsDoesNotClearALossyNode) {
  const auto measure = [](Position from, Position to, bool /*is_alone*/) {
    auto result = at_megabits(1000);
    result.losses = to != 1 ? PacketLoss{1000, 0} : from % 4 == 0 ? PacketLoss{17, 1} : PacketLoss{1000, 20};
    return result;
  };
  EXPECT_EQ(verdicts(tested(5, measure)), "error packet-loss n2");
}

TEST(Baseline, AllowsForNoiseAndThenWarnsAndFails) {
  for (const auto& [saved, expected] :
       {std::pair{1080, ""}, {1300, "warning slow-node n[1-4]"}, {1500, "error slow-node n[1-4]"}}) {
    auto facts = smoke_run(4, sound());
    facts.roster[0].launch.smoke->baseline = {{{"TCP", Rate::from_megabits(saved)}}};
    retest(facts, sound());
    EXPECT_EQ(verdicts(facts), expected);
  }
}

RunFacts held_to_baseline(const std::vector<double>& shares, std::size_t rounds = SIZE_MAX) {
  const auto measure = [=](Position from, Position to, bool /*is_alone*/) {
    return at_megabits(1000 * std::min(shares[from], shares[to]));
  };
  auto facts = smoke_run(static_cast<int>(shares.size()), measure, rounds);
  facts.roster[0].launch.smoke->baseline = {{{"TCP", Rate::from_megabits(1000)}}};
  retest(facts, measure);
  return facts;
}

TEST(Baseline, JudgesEachNodeHoweverManyAreSlow) {
  EXPECT_EQ(verdicts(held_to_baseline({1, 1, .1, .1, .1, .1})), "error slow-node n[3-6]");
  EXPECT_EQ(verdicts(held_to_baseline({1, 1, .8, .85, .6})), "error slow-node n5; warning slow-node n[3-4]");
  EXPECT_EQ(verdicts(held_to_baseline({.8, .8, .8, .68})), "error slow-node n4; warning slow-node n[1-4]");
  EXPECT_EQ(verdicts(held_to_baseline({1, .92, .95, 1})), "");
}

TEST(Baseline, NamesTheNewOneOfTwoNodes) {
  auto facts = held_to_baseline({1, .2});
  EXPECT_EQ(judge(facts).fitness->undetermined, words("n1 n2"));
  facts.roster[0].launch.smoke->is_in_baseline = true;
  retest(facts, [](Position /*from*/, Position /*to*/, bool /*is_alone*/) { return at_megabits(200); });
  EXPECT_EQ(judge(facts).fitness->headline, "1 of 2 nodes is fit; n2 sends and receives at 20% of the baseline");
}

TEST(Baseline, IsTheExpectedInventory) {
  auto facts = smoke_run(4, sound());
  for (auto& state : facts.smoke->nodes) {
    state.hardware.memory = Bytes{512} << 30U;
    state.software.driver = "550.90";
  }
  facts.roster[0].launch.smoke->baseline = figures_of(facts);
  auto& nodes = facts.smoke->nodes;
  nodes[0].hardware.memory -= 200 << 20;
  EXPECT_EQ(verdicts(facts), "");
  nodes[1].hardware.memory -= Bytes{16} << 30U;
  nodes[2].software.driver = "535.1";
  EXPECT_EQ(verdicts(facts), "error node-mismatch n2; warning node-mismatch n3");
  facts.roster[0].launch.smoke->baseline->inventories.front()["GPUs"] = {"H100", 8};
  EXPECT_EQ(judge(facts).fitness->bad.size(), 4U);
}

TEST(Bars, TheAdministratorsOwn) {
  const auto judged = [](double megabits, const Smoke& smoke) {
    const Measure measure = [=](Position from, Position /*to*/, bool /*is_alone*/) {
      return at_megabits(from == 1 ? megabits : 1000);
    };
    auto facts = smoke_run(4, measure);
    for (auto& member : facts.roster) member.launch.smoke = smoke;
    retest(facts, measure);
    return verdicts(facts);
  };
  EXPECT_EQ(judged(930, {.tolerance = 0.05}), "error slow-node n2");
  EXPECT_EQ(judged(600, {.tolerance = 0.5}), "");
  EXPECT_EQ(judged(930, {.least_link = Rate::from_megabits(950)}), "error slow-node n2");
  EXPECT_EQ(judged(1000, {.least_link = Rate::from_megabits(1050)}), "error slow-node n[1-4]");
  EXPECT_EQ(judged(930, {.least_link = Rate::from_megabits(900)}), "");
}

TEST(Soak, NamesWhatDriftsOrFlapsAndNotItsPartners) {
  auto facts = smoke_run(4, sound());
  auto& soak = facts.smoke->soak.emplace();
  soak.endurances = {{0, "TCP", true, {}, {100, 99, 98}, {99, 50, 100}},
                     {1, "TCP", false, {}, {100, 99, 98}, {60, 61, 59}},
                     {2, "", false, 0, {100, 99, 98}, {85, 84, 85}}};
  EXPECT_EQ(verdicts(facts), "error slow-node n2; warning slow-compute n3");
  soak = {.outages = {{"TCP", {3, 0}}, {"TCP", {1, 3}}}};
  EXPECT_EQ(verdicts(facts), "error link-errors n4");
}

TEST(BaselineProperty, TheGoodNodesAreThoseThatReachItEvenInASample) {
  Chance chance;
  for (int i = 0; i < 100; ++i) {
    std::vector<double> shares(static_cast<std::size_t>(chance.between(3, 24)));
    for (auto& share : shares) share = std::array{.1, .4, 1.0}.at(chance.below(3));
    const auto [a, b] = round_of_pairs(shares.size(), 0).front();
    shares[a] = shares[b] = 1;
    const auto facts = held_to_baseline(shares, chance.below(2) == 0 ? 3 : SIZE_MAX);
    Strings slow;
    for (Position n = 0; n < shares.size(); ++n) {
      if (shares[n] < 1) slow.push_back(facts.roster[n].node);
    }
    ASSERT_EQ(judge(facts).fitness->bad, slow) << verdicts(facts);
  }
}

TEST(Baseline, ANetworkThatHasGoneIsNoPass) {
  auto facts = held_to_baseline({1, 1, 1});
  facts.roster[0].launch.smoke->baseline->links["mlx5_0:1"] = Rate::from_megabits(4e5);
  EXPECT_EQ(verdicts(facts).find("warning not-tested"), 0);
}

TEST(Compute, SlowWrongAndBusy) {
  auto facts = smoke_run(4, sound());
  auto& products = facts.smoke->products;
  products[2].flops = 30e9;
  EXPECT_EQ(verdicts(facts), "warning slow-compute n3");
  for (int retests = 0; retests < 2; ++retests) append(products, {products[0], products[2]});
  EXPECT_EQ(verdicts(facts), "error slow-compute n3");
  products[2].flops = 85e9;
  EXPECT_EQ(verdicts(facts), "");
  for (auto& product : products) product.flops = product.member == 2 ? 85e9 : product.flops;
  EXPECT_EQ(verdicts(facts), "warning slow-compute n3");
  facts.smoke->nodes[2].load.cpus = 1;
  EXPECT_EQ(verdicts(facts), "");
  products[0].outcome = ProductOutcome::wrong;
  EXPECT_EQ(verdicts(facts), "error data-corruption n1");
}

TEST(Compute, OneNodeIsJudgedByTheBaselineOfItsModel) {
  auto facts = smoke_run(1, sound());
  facts.smoke->products.resize(3, Product(facts.smoke->products.front()));
  auto& baseline = facts.roster[0].launch.smoke->baseline;
  baseline = {.compute = {{"EPYC", 250e9}}};
  EXPECT_EQ(judge(facts).summary, "The baseline has no figure for anything that was measured here");
  baseline = {.compute = {{"Xeon", 250e9}}};
  EXPECT_EQ(verdicts(facts), "error slow-compute n1");
}

TEST(Compute, AnyOneWrongElementShows) {
  const std::vector<float> a{1, 2, 3, 4};
  const std::vector<float> b{0, 1, -1, 2};
  const std::vector<float> c{-2, 5, -4, 11};
  EXPECT_FALSE(first_wrong_row(2, a.data(), b.data(), c.data()));
  for (std::size_t i = 0; i < c.size(); ++i) {
    for (const float error : {0.001F, std::numeric_limits<float>::quiet_NaN()}) {
      auto wrong = c;
      wrong[i] += error;
      EXPECT_EQ(first_wrong_row(2, a.data(), b.data(), wrong.data()), i / 2);
    }
  }
}

TEST(Differences, OnlyThoseThatMatterAreWarnings) {
  auto facts = smoke_run(4, sound());
  for (auto& state : facts.smoke->nodes) state.software.driver = state.member == 1 ? "550.54" : "550.90";
  EXPECT_EQ(verdicts(facts), "");
  EXPECT_NE(terminal_report(report_of(facts), "", {}).find("550.54 on n2"), std::string::npos);
  for (auto& state : facts.smoke->nodes) state.clock_ahead = state.member == 0 ? 0 : 600;
  EXPECT_EQ(verdicts(facts), "warning node-mismatch n1");
}

TEST(Vitals, ReadsAnRdmaPortsCounters) {
  const auto root = std::filesystem::temp_directory_path() / random_id();
  const auto folder = root / "sys/class/infiniband/mlx5_0/ports/1/counters";
  std::filesystem::create_directories(folder);
  replace_file(folder / "symbol_error", "7\n");
  replace_file(folder / "link_downed", "N/A (no PMA)\n");
  const auto counters = read_vitals({.rdma = {{{"mlx5_0"}}}}, "eth0", root).counters;
  std::filesystem::remove_all(root);
  ASSERT_EQ(counters.size(), 1U);
  EXPECT_EQ(std::tuple(counters[0].name, counters[0].count, counters[0].is_damage),
            std::tuple("mlx5_0:1 symbol_error", 7, true));
}

TEST(SmokeReport, FitsAScreenAtTheLargestSizeAndListsEveryBadNode) {
  const auto facts =
      tested(limits::members, slow_where([](Position from, Position /*to*/) { return from % 400 == 7; }), 3);
  const auto text = terminal_report(report_of(facts), "", {.width = 120});
  EXPECT_LE(std::ranges::count(text, '\n'), 40) << text;
  EXPECT_NE(text.find("2008,2408,2808,3208,3608,4008]\n"), std::string::npos) << text;
}

TEST(SmokeReport, AReasonIsSafeBetweenQuotes) {
  const Diagnosis diagnosis{
      .fitness = Fitness{.bad = {"n1"}, .reasons = {{"n1", "x: \"$(reboot)\"\n`a`"}}, .headline = "0 of 1"}};
  EXPECT_EQ(bad_hosts_file(diagnosis), "n1 ddpdoctor x: reboota\n");
}

TEST(SmokeReport, APeersNameStaysOneLine) {
  EXPECT_EQ(good_hosts_file({.good = {"n1", "a\nb", "-x"}}), "n1\n# \"a\\nb\"\n# \"-x\"\n");
}

}  // namespace
}  // namespace ddpdoctor
