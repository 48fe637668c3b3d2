
#include "commands/smoke/stages.h"
#include "diagnosis/nccl/readiness.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "facts/launch/job.h"

namespace ddpdoctor {
namespace {

constexpr Duration full_length = 250ms;  // over two periods of a cgroup's CPU limit

}  // namespace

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

std::vector<Product> multiply(Inquiry& inquiry, const Wave& wave, Duration length, const Callback& meanwhile) {
  std::vector<Pending<Product>> asked;
  for (const auto& device : wave)
    asked.push_back(inquiry.ask(device.member, ProductRequest{device.gpu, length, inquiry.timing().timeout}));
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
  const auto waves = in_turns(facts.roster, all_devices(facts));
  const auto length = std::clamp<Duration>(time / 2 / static_cast<Duration::rep>(waves.size()), 20ms, full_length);
  for (const auto& wave : waves) {
    on_testing("Multiplying matrices");
    append(facts.smoke->products, multiply(inquiry, wave, length));
  }
  for (std::size_t attempts = 1; attempts < most_attempts; ++attempts) {
    Wave suspects;
    for (const auto& device : device_speeds(facts)) {
      if (device.is_wanted) suspects.push_back(device.best);
    }
    if (suspects.empty() || since(start) > (2 * time) + 2s) break;
    for (const auto& wave : in_turns(facts.roster, suspects)) {
      if (since(start) > (2 * time) + 2s) break;
      on_testing("Multiplying matrices again where that was slow");
      append(facts.smoke->products, multiply(inquiry, wave, full_length));
    }
    look();
  }
  inquiry.confirm();
}

}  // namespace ddpdoctor
