
#include "commands/smoke/stages.h"
#include "diagnosis/nccl/readiness.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "facts/launch/job.h"

namespace ddpdoctor {
namespace {

constexpr Duration full_length = 250ms;  // over two periods of a cgroup's CPU limit

// Products that say only where they are to run.
using Wave = std::vector<Product>;

// Nodes that are containers on one machine take turns on its CPUs.
std::vector<Wave> in_turns(const Roster& roster, const Wave& products) {
  std::vector<Wave> waves;
  std::map<std::string, std::size_t> turns;
  for (const auto& product : products) {
    const auto turn = product.gpu ? 0 : turns[roster[product.member].host.resources.value_or(Resources{}).machine]++;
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
      devices.push_back({i, gpu, facts.roster[i].host.cuda.gpus[static_cast<std::size_t>(gpu)].name});
  }
  return devices;
}

void multiply(Inquiry& inquiry, const Wave& wave, Duration length, std::vector<Product>& results) {
  std::vector<Pending<Product>> asked;
  for (const auto& device : wave)
    asked.push_back(inquiry.ask(device.member, ProductRequest{device.gpu, length, inquiry.timing().timeout}));
  auto answers = inquiry.collect(asked);
  for (std::size_t i = 0; i < wave.size() && !inquiry.is_disturbed(); ++i) {
    auto& result = results.emplace_back(std::move(answers[i]));
    std::tie(result.member, result.gpu, result.model) = std::tie(wave[i].member, wave[i].gpu, wave[i].model);
  }
}

}  // namespace

void test_compute(Inquiry& inquiry, RunFacts& facts, Duration time, const Callback& look,
                  const std::function<void(const std::string&)>& on_testing) {
  const auto start = Clock::now();
  const auto waves = in_turns(facts.roster, all_devices(facts));
  const auto length = std::clamp<Duration>(time / 2 / static_cast<Duration::rep>(waves.size()), 20ms, full_length);
  for (const auto& wave : waves) {
    on_testing("Multiplying matrices");
    multiply(inquiry, wave, length, facts.smoke->products);
  }
  for (int retest = 0; retest < compute_retests; ++retest) {
    Wave suspects;
    for (const auto& device : device_speeds(facts)) {
      if (device.is_slow() || device.is_below_baseline()) suspects.push_back(device.best);
    }
    if (suspects.empty() || since(start) > (2 * time) + 2s) break;
    for (const auto& wave : in_turns(facts.roster, suspects)) {
      if (since(start) > (2 * time) + 2s) break;
      on_testing("Multiplying matrices again where that was slow");
      multiply(inquiry, wave, full_length, facts.smoke->products);
    }
    look();
  }
  inquiry.confirm();
}

}  // namespace ddpdoctor
