#include "diagnosis/smoke/compute_outcome.h"

#include <fmt/format.h>

namespace ddpdoctor {
namespace {

void judge_kind(const std::vector<DeviceSpeed*>& devices, double baseline, Bars bars) {
  const auto speed_of = [](const DeviceSpeed* device) { return device->best.flops; };
  std::vector<double> speeds(devices.size());
  std::ranges::transform(devices, speeds.begin(), speed_of);
  double usual = standard_among(speeds, std::min(bars.warning, Bars{}.warning));
  // It stays the same from one retest to the next.
  auto* exemplar = std::ranges::max(those(devices, [&](const auto* each) { return speed_of(each) >= usual; }), {},
                                    &DeviceSpeed::tests);
  if (exemplar->samples.are_enough()) usual = std::min(usual, exemplar->samples.middle());
  const double level = std::max(usual, baseline);
  for (auto* device : devices) {
    const double speed = device->is_busy && !device->best.gpu ? device->best.best_flops : device->best.flops;
    std::tie(device->usual, device->baseline, device->share) = std::tuple(usual, baseline, speed / level);
    if (device->share >= 1 - bars.warning) continue;
    const bool has_betters = speed < usual * (1 - bars.warning);
    const auto reference = has_betters ? exemplar->samples : Samples(std::vector(confirmations, level));

    device->standing = device->is_busy                               ? Standing::busy
                       : device->samples.are_below(reference, speed) ? Standing::confirmed
                       : device->tests < confirmations               ? Standing::open
                                                                     : Standing::noisy;
    const double of_bar = device->share / (1 - bars.error);
    device->is_grave =
        device->standing == Standing::confirmed ? device->samples.keep_under(reference, of_bar) : of_bar < 1;
    // A core's speed changes by the second with what its neighbours do, so a CPU gets all of its attempts.
    const bool is_settled = device->best.gpu && device->standing == Standing::confirmed;
    if (is_settled || device->tests >= (device->is_busy ? confirmations : most_attempts)) continue;
    device->is_wanted = true;
    exemplar->is_wanted |= has_betters && exemplar->tests < most_attempts;
  }
}

}  // namespace

std::vector<DeviceSpeed> device_speeds(const RunFacts& facts) {
  std::map<std::pair<Position, std::optional<int>>, std::vector<const Product*>> by_device;
  for (const auto& product : facts.smoke->products) {
    if (product.outcome == ProductOutcome::passed && product.flops > 0)
      by_device[{product.member, product.gpu}].push_back(&product);
  }
  std::vector<DeviceSpeed> all;
  for (const auto& [key, products] : by_device) {
    auto& device = all.emplace_back(DeviceSpeed{*products.front(), products.size()});
    std::vector<double> speeds;
    for (const auto* product : products) {
      speeds.push_back(product->flops);
      device.best.flops = std::max(device.best.flops, product->flops);
      device.best.best_flops = std::max(device.best.best_flops, product->best_flops);
      device.is_busy |= product->gpu ? product->is_shared : state_of(facts, product->member).load.cpus > busy_cpu_share;
    }
    device.samples = Samples(std::move(speeds));
  }
  std::map<std::string_view, std::vector<DeviceSpeed*>> by_model;
  for (auto& device : all) by_model[device.best.model].push_back(&device);
  const auto& smoke = facts.launch().smoke.value();
  const auto saved = smoke.baseline.value_or(Figures{}).compute;
  for (const auto& [model, devices] : by_model) {
    const auto known = std::ranges::find(saved, model, &ModelSpeed::model);
    judge_kind(devices, known != saved.end() ? known->flops : 0, smoke.bars());
  }
  return all;
}

std::string device_name(const Product& product) { return product.gpu ? fmt::format("cuda:{}", *product.gpu) : "cpu"; }

std::string flops_text(double flops) {
  return flops >= 999.5e9 ? fmt::format("{:.3g} TFLOP/s", flops / 1e12) : fmt::format("{:.3g} GFLOP/s", flops / 1e9);
}

}  // namespace ddpdoctor
