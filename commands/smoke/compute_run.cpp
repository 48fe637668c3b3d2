
#include "commands/smoke/stages.h"
#include "diagnosis/nccl/readiness.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/gpu_paths.h"
#include "facts/launch/job.h"
#include "trials/examine.h"

namespace ddpdoctor {
namespace {

constexpr Duration full_length = 250ms;  // over two periods of a cgroup's CPU limit

// A baseline from a release that had no product on the tensor cores still holds the GPUs to its own.
Wave for_an_older_baseline(const RunFacts& facts, const Wave& devices) {
  auto again = those(devices, [&](const Product& device) {
    return device.gpu && saved_flops(*facts.launch().smoke, device.model, DataType::float32) > 0;
  });
  for (auto& device : again) device.precision = DataType::float32;
  return again;
}

bool was_left_alone(const RunFacts& facts, Position member) {
  return std::ranges::any_of(facts.smoke->products, [&](const Product& each) {
    return each.member == member && each.outcome == ProductOutcome::left_alone;
  });
}

void retest_copies(Inquiry& inquiry, RunFacts& facts, Instant deadline,
                   const std::function<void(const std::string&)>& on_testing) {
  for (std::size_t attempts = 1; attempts < most_attempts && Clock::now() < deadline; ++attempts) {
    std::vector<std::vector<int>> ordinals(facts.roster.size());
    for (const auto& path : copy_speeds(facts)) {
      if (!path.is_wanted || was_left_alone(facts, path.member)) continue;
      for (const auto& end : {path.from, path.to}) {
        if (end) add_unique(ordinals[path.member], *end);
      }
    }
    if (std::ranges::all_of(ordinals, &std::vector<int>::empty)) return;
    on_testing("Copying to and between GPUs again to recheck slow results");
    auto copies = test_copies(inquiry, facts, ordinals);
    for (Position i = 0; i < copies.size() && !inquiry.is_disturbed(); ++i) {
      if (!copies[i].empty()) facts.smoke->copies.push_back({i, std::move(copies[i])});
    }
  }
}

}  // namespace

std::vector<Wave> in_turns(const Roster& roster, const Wave& products) {
  std::vector<Wave> waves;
  std::map<std::string, std::size_t> turns;
  for (const auto& product : products) {
    const auto& host = roster[product.member].host;
    const auto* gpu = host.cuda.gpu_at(product.gpu.value_or(-1));
    const auto turn = turns[host.resources.value_or(Resources{}).machine + (gpu != nullptr ? gpu->bus_id : "")]++;
    waves.resize(std::max(waves.size(), turn + 1));
    waves[turn].push_back(product);
  }
  return waves;
}

Wave all_devices(const RunFacts& facts) {
  Wave devices;
  for (const auto& node : facts.smoke->nodes) devices.push_back({.member = node.member, .model = node.software.cpu});
  if (!uses_cuda(facts.roster) || facts.exam.nccl.empty()) return devices;
  const NcclReadiness readiness(facts);
  const auto ordinals = gpus_to_test(facts.roster);
  for (Position i = 0; i < ordinals.size(); ++i) {
    if (!readiness.has_working_gpus({i})) continue;
    for (const int gpu : ordinals[i])
      devices.push_back({.member = i,
                         .gpu = gpu,
                         .model = facts.roster[i].host.cuda.gpu_at(gpu)->name,
                         .precision = DataType::bfloat16});
  }
  return devices;
}

std::vector<Product> multiply(Inquiry& inquiry, const Wave& wave, const WavePlan& plan, const Callback& meanwhile) {
  std::vector<Pending<Product>> asked;
  for (const auto& device : wave) {
    const bool uses_tensor_cores = device.precision != DataType::float32;
    asked.push_back(inquiry.ask(device.member, ProductRequest{{device.gpu, device.gpu ? plan.on_a_gpu : plan.on_a_core,
                                                               inquiry.timing().timeout, uses_tensor_cores,
                                                               plan.tests_memory && uses_tensor_cores}}));
  }
  if (meanwhile) meanwhile();
  auto results = inquiry.collect(asked);
  for (std::size_t i = 0; i < wave.size(); ++i)
    std::tie(results[i].member, results[i].gpu, results[i].model) =
        std::tie(wave[i].member, wave[i].gpu, wave[i].model);
  return inquiry.is_disturbed() ? Wave{} : results;
}

void test_compute(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& look,
                  const std::function<void(const std::string&)>& on_testing) {
  const auto start = Clock::now();
  auto devices = all_devices(facts);
  append(devices, for_an_older_baseline(facts, devices));
  const auto waves = in_turns(facts.roster, devices);
  // Long enough for a GPU to meet its power limit, and the same in a retest.
  const auto on_a_gpu = std::clamp<Duration>(time / 6, full_length, 2s);
  const auto length = std::clamp<Duration>(time / 2 / static_cast<Duration::rep>(waves.size()), 20ms, full_length);
  for (const auto& wave : waves) {
    on_testing("Multiplying matrices");
    append(facts.smoke->products, multiply(inquiry, wave, {length, on_a_gpu, true}));
  }
  // A GPU's tests take seconds each, and naming one matters more than the later stages.
  const bool has_gpus = std::ranges::any_of(devices, [](const Product& each) { return each.gpu.has_value(); });
  const auto deadline = (has_gpus ? Clock::now() + time : start) + (2 * time) + 2s;
  for (std::size_t attempts = 1; attempts < most_attempts; ++attempts) {
    Wave suspects;
    for (const auto& device : device_speeds(facts)) {
      if (device.is_wanted && !(device.best.gpu && was_left_alone(facts, device.best.member)))
        suspects.push_back(device.best);
    }
    if (suspects.empty() || Clock::now() > deadline) break;
    for (const auto& wave : in_turns(facts.roster, suspects)) {
      if (Clock::now() > deadline) break;
      on_testing("Multiplying matrices again to recheck slow results");
      append(facts.smoke->products, multiply(inquiry, wave, {full_length, on_a_gpu}));
    }
    look();
  }
  retest_copies(inquiry, facts, Clock::now() + (2 * time) + 2s, on_testing);
  inquiry.confirm();
}

}  // namespace ddpdoctor
