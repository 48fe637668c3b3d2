#include <cmath>
#include <numeric>
#include <set>

#include <gtest/gtest.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "commands/train/training_flags.h"
#include "diagnosis/train/outcome.h"
#include "diagnosis/train/rules.h"
#include "predict/cores.h"
#include "report/terminal/terminal.h"
#include "tests/unit/sample.h"
#include "trials/training_tally.h"
#include "workloads/random.h"
#include "workloads/replica.h"

namespace ddpdoctor {
namespace {

RunFacts asked_to_train(int nodes, const std::string& flags = "") {
  auto facts = sound_run(nodes);
  for (auto& member : facts.roster) {
    member.launch.command = "train";
    member.launch.training = read_training(parse_arguments(commands(), words("train " + flags)).flags);
  }
  return facts;
}

// A sound run, in which a step takes 10 ms of computing and 2 ms of waiting.
RunFacts trained(int nodes) {
  auto facts = asked_to_train(nodes);
  auto& run = facts.training.emplace_back(unstarted_run(facts, Engine::native));
  run.progress = {.steps = 200, .loss = 0.1, .timed_steps = 199, .elapsed = 199 * 12ms};
  run.checksum_step = 200;
  run.checksums.assign(run.paces.size(), 7);
  run.correct = 1000;
  std::ranges::fill(run.paces, RankPace{1, 199 * 10ms, 199 * 2ms, 10ms});
  return facts;
}

std::vector<float> noise(std::size_t count, std::uint64_t seed) {
  Random random(seed);
  std::vector<float> values(count);
  for (auto& value : values) value = random.signed_fraction();
  return values;
}

TEST(ResNet, HasThePublishedNumbersOfParameters) {
  EXPECT_EQ(resnet(Model::resnet18, {3, 224, 224}).weights, 11'689'512);
  EXPECT_EQ(resnet(Model::resnet50, {3, 224, 224}).weights, 25'557'032);
}

TEST(ResNet, BucketsCoverTheGradientFromItsEnd) {
  for (const auto model : all_values<Model>()) {
    const auto starts = bucket_starts(resnet(model, {3, 32, 32}));
    EXPECT_EQ(starts.size(), model == Model::resnet50 ? 5 : model == Model::resnet18 ? 3 : 2);
    EXPECT_EQ(std::ranges::adjacent_find(starts, std::less_equal{}), starts.end());
    EXPECT_EQ(starts.back(), 0);
  }
}

TEST(Sampler, DealsPyTorchsPermutation) {
  const Training training{.batch_size = 5, .files = DataView{.images = 10}};
  Sampler sampler(training, 2);
  EXPECT_EQ(sampler.batch(0, 0), (std::vector<std::uint32_t>{4, 7, 3, 0, 6}));
  EXPECT_EQ(sampler.batch(0, 1), (std::vector<std::uint32_t>{1, 5, 9, 8, 2}));
  EXPECT_NE(sampler.batch(1, 0), sampler.batch(0, 0));
}

TEST(Sampler, GivesNoImageTwiceInAnEpoch) {
  const Training training{.batch_size = 7, .files = DataView{.images = 1000}};
  Sampler sampler(training, 3);
  std::set<std::uint32_t> seen;
  for (int step = 0; step < steps_an_epoch(training, 3); ++step) {
    for (int rank = 0; rank < 3; ++rank) std::ranges::copy(sampler.batch(step, rank), std::inserter(seen, seen.end()));
  }
  EXPECT_EQ(seen.size(), 47 * 21);
}

TEST(Schedule, RisesToItsPeakAndFallsBack) {
  EXPECT_NEAR(learning_rate_at(0.1, 0, 200), 0.001, 1e-6);
  EXPECT_NEAR(learning_rate_at(0.1, 50, 200), 0.1, 1e-3);
  EXPECT_NEAR(learning_rate_at(0.1, 199, 200), 0.00033, 1e-5);
}

TEST(GeneratedData, TheNearestMeanColourIsNoBetterThanAGuess) {
  const auto data = load_dataset({}, 2);
  using Colour = std::array<double, 3>;
  const auto colour_of = [&](int image) {
    Colour sum{};
    const auto size = data.view.shape.size();
    for (std::size_t i = 0; i < size; ++i) sum.at(i % 3) += data.pixels[(static_cast<std::size_t>(image) * size) + i];
    return sum;
  };
  const auto label_of = [&](int image) { return data.labels[static_cast<std::size_t>(image)]; };
  std::array<Colour, label_count> means{};
  for (int image = 0; image < 8000; ++image) {
    auto& mean = means.at(label_of(image));
    std::ranges::transform(mean, colour_of(image), mean.begin(),
                           [](double sum, double more) { return sum + (more / 800); });
  }
  int correct = 0;
  for (int image = data.view.images; image < data.view.images + data.view.held_out; ++image) {
    const auto own = colour_of(image);
    const auto distance_to = [&](const Colour& mean) {
      return std::hypot(mean[0] - own[0], mean[1] - own[1], mean[2] - own[2]);
    };
    correct += std::ranges::min_element(means, {}, distance_to) - means.begin() == label_of(image) ? 1 : 0;
  }
  EXPECT_LT(correct, 0.14 * data.view.held_out);
}

// Floats added up one rank after another, which rounds the most.
Exchange summed(int ranks, std::size_t count, int left_out = -1) {
  Exchange exchange;
  std::vector<float> sum(count);
  for (int rank = 0; rank < ranks; ++rank) {
    auto own = noise(count, static_cast<std::uint64_t>(rank) + 1);
    add_to(own, noise(count, 0).data());  // as real gradients have much in common
    exchange.ranks.push_back({sketch_of(own)});
    if (rank != left_out) add_to(sum, own.data());
  }
  for (auto& transfer : exchange.ranks) transfer.received = sketch_of(sum);
  return exchange;
}

TEST(Sketch, AllowsForRoundingButMissesNoRankAmongTheMost) {
  EXPECT_TRUE(summed(1024, 5000).short_changed().empty());
  EXPECT_TRUE(summed(3, 1 << 20).short_changed().empty());
  auto facts = trained(1024);
  facts.training[0].imbalance = summed(1024, 5000, 700);
  EXPECT_EQ(verdicts(facts), "error replicas-diverged n701");
}

TEST(Sketch, SeesAClassifiersGradientWhoseColumnsAddUpToZero) {
  auto gradient = noise(512, 1);
  for (std::size_t i = 0; i < 512; ++i) gradient.push_back(-gradient[i]);
  gradient.resize(512 * 1000);
  EXPECT_FALSE(sketch_of(gradient).is_near(Sketch::zero(), 0.01));
}

TEST(Sketch, ValuesThatAreNotFiniteAreTheReceiversFaultOnlyIfNobodySentThem) {
  auto exchange = summed(2, 100);
  exchange.ranks[1].received = sketch_of(std::vector{1.0F, NAN, 1.0F, 1.0F});
  EXPECT_EQ(exchange.short_changed(), std::vector{1});
  exchange.ranks[0].sent = sketch_of(std::vector{INFINITY, 1.0F, 1.0F, 1.0F});
  EXPECT_TRUE(exchange.short_changed().empty());
}

TEST(Audit, AMissCountsOnlyIfItRecursOrCannotBeTriedAgain) {
  const auto fails = [](int planned, const std::vector<double>& errors) {
    TrainRun run{.paces = {{}}};
    TrainingTally tally(run, planned);
    for (const double error : errors)
      tally.add({Phase::steps, 1}, {{.steps = {{.loss = 1}}, .audit = Audit{error, {Sketch::zero()}}}});
    return run.has_fault();
  };
  EXPECT_FALSE(fails(9, {0.3, 0, 0.3, 0}));
  EXPECT_TRUE(fails(9, {0, 0.3, 0.3}));
  EXPECT_TRUE(fails(1, {0.3}));
  EXPECT_TRUE(fails(9, {0.9}));
}

TEST(Audit, ARankThatSendsZerosIsNamedAlthoughALargeGroupsAverageIsNear) {
  auto facts = trained(100);
  const auto sketch = sketch_of(noise(1000, 1));
  auto& audit = facts.training[0].audits.emplace_back(
      GroupAudit{7, true, std::vector(100, Audit{0.01, {sketch, sketch, sketch}}), std::vector(100, sketch)});
  EXPECT_EQ(verdicts(facts), "");
  audit.sent[41] = Sketch::zero();
  EXPECT_EQ(verdicts(facts), "error replicas-diverged n42");
}

TEST(Training, ASoundRunHasItsRates) {
  const auto facts = trained(4);
  EXPECT_EQ(verdicts(facts), "");
  const auto outcome = outcome_of(facts.roster, facts.training[0]);
  EXPECT_NEAR(*outcome.images_per_second, 4 * 32 / 0.012, 0.01);
  EXPECT_NEAR(*outcome.scaling_efficiency, 10.0 / 12, 1e-9);
}

TEST(Training, AStragglerIsNamedAndABadOneIsAWarning) {
  auto facts = trained(4);
  auto& run = facts.training[0];
  run.paces[2].typical_compute = 16ms;
  EXPECT_EQ(outcome_of(facts.roster, run).stragglers.at(0).rank, 2);
  EXPECT_EQ(verdicts(facts), "");
  run.paces[2].typical_compute = 30ms;
  EXPECT_EQ(verdicts(facts), "warning slow-compute n3");
  run.paces[2].threads = 2;
  EXPECT_EQ(verdicts(facts), "");
}

TEST(Training, RanksThatTakeTurnsOnACpuMayDifferMore) {
  auto facts = trained(4);
  for (auto& member : facts.roster) member.host.resources = {.cpu_mask = "03", .machine = "one"};
  facts.training[0].paces[2].typical_compute = 27ms;
  EXPECT_TRUE(outcome_of(facts.roster, facts.training[0]).stragglers.empty());
  facts.training[0].paces[2].typical_compute = 40ms;
  EXPECT_EQ(outcome_of(facts.roster, facts.training[0]).stragglers.size(), 1);
}

TEST(Training, AFullGpuIsNotBlamedOnTheRanksThatWaitedForIt) {
  auto facts = trained(2);
  facts.training[0].failures = {{0, RankFault::timeout, "step 1", "Timed out", 0},
                                {1, RankFault::out_of_gpu_memory, "step 1", "CUDA out of memory", 1}};
  EXPECT_EQ(verdicts(facts), "error gpu-out-of-memory n2");
}

TEST(Training, ANativePassDoesNotClearTheGpus) {
  auto facts = trained(2);
  auto& torch = facts.training.emplace_back(unstarted_run(facts, Engine::torch));
  torch.tensors = Tensors::cuda;
  torch.failures = {{1, RankFault::exception, "step 1", "CUDA error: unspecified launch failure", 1}};
  EXPECT_TRUE(judge(facts).findings.at(0).summary.ends_with("the PyTorch install or the GPU"));
  torch.failures.push_back({0, RankFault::stalled, "step 1", "stopped", 0});
  EXPECT_EQ(verdicts(facts), "error rank-stalled n1");
  EXPECT_EQ(judge(facts).findings.at(0).summary.find("install"), std::string::npos);
}

TEST(Training, WhatPyTorchSaysOfAHostIsNotBlamedOnItsInstall) {
  auto facts = trained(2);
  auto& torch = facts.training.emplace_back(unstarted_run(facts, Engine::torch));
  torch.failures = {{0, RankFault::exception, "step 1", "Connection closed by peer", 0},
                    {1, RankFault::exception, "step 1", "CUDA error: uncorrectable ECC error", 1}};
  EXPECT_EQ(verdicts(facts), "error gpu-hardware n2");
  EXPECT_EQ(judge(facts).findings.at(0).summary, "A GPU reports a hardware fault");
}

TEST(Training, PyTorchIsTheDefaultOnlyWhereEveryNodeHasAGpuAndCuda) {
  auto facts = asked_to_train(2);
  facts.exam.torch.assign(2, {.version = "2.5", .cuda_version = 12040});
  facts.roster[0].host.cuda.gpus.emplace_back();
  EXPECT_EQ(engines_of(facts), std::vector{Engine::native});
  facts.roster[1].host.cuda.gpus.emplace_back();
  EXPECT_EQ(engines_of(facts), std::vector{Engine::torch});
  EXPECT_EQ(unstarted_run(facts, Engine::torch).backend, Backend::nccl);
  facts.exam.torch[1].cuda_version = 0;
  EXPECT_EQ(engines_of(facts), std::vector{Engine::native});
}

TEST(Training, AThousandRanksFitAScreenAndMustAllBeThere) {
  auto facts = trained(1024);
  ASSERT_TRUE(is_consistent(facts));
  EXPECT_LT(std::ranges::count(terminal_report(report_of(facts), "", {}), '\n'), 40);
  facts.training[0].checksums.pop_back();
  EXPECT_FALSE(is_consistent(facts));
}

TEST(Threads, RanksShareTheCpusOfTheirMachineAndKeepToAQuota) {
  auto roster = asked_to_train(3).roster;
  for (auto& member : roster) member.host.resources = {.cpu_mask = "ff0f", .machine = "one"};
  EXPECT_EQ(threads_a_rank(roster), (std::vector{4, 4, 4}));
  roster[2].host.resources->machine = "another";
  EXPECT_EQ(threads_a_rank(roster), (std::vector{6, 6, 8}));
  roster[0].host.resources->cpu_mask = "0f";
  roster[1].host.resources->cpu_mask = "f00f";
  roster[1].launch.local_ranks = 16;
  roster[2].host.resources->cpu_quota = 2.5;
  EXPECT_EQ(threads_a_rank(roster), (std::vector{4, 1, 2}));
}

}  // namespace
}  // namespace ddpdoctor
