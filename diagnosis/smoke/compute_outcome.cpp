#include "diagnosis/smoke/compute_outcome.h"

#include <fmt/format.h>

namespace ddpdoctor {

std::vector<DeviceSpeed> device_speeds(const RunFacts& facts) {
  std::map<std::tuple<Position, std::optional<int>, DataType>, DeviceSpeed> by_device;
  for (const auto& product : facts.smoke->products) {
    if (product.outcome != ProductOutcome::passed || product.flops <= 0) continue;
    auto& device = by_device[{product.member, product.gpu, product.precision}];
    if (device.rates.empty()) device.best = product;
    device.add(product.flops);
    device.best.flops = device.rate;
    device.best.best_flops = std::max(device.best.best_flops, product.best_flops);
    device.is_busy |= product.gpu ? product.is_shared : state_of(facts, product.member).load.cpus > busy_cpu_share;
    // A core's speed follows what its neighbours do, and its time in others' hands is known.
    device.is_restless = !product.gpu;
    device.unhindered = product.gpu ? 0 : device.best.best_flops;
  }
  std::vector<DeviceSpeed> all;
  all.reserve(by_device.size());
  for (auto& [key, device] : by_device) all.push_back(std::move(device));
  std::map<std::pair<std::string_view, DataType>, std::vector<PartSpeed*>> kinds;
  for (auto& device : all) kinds[{device.best.model, device.best.precision}].push_back(&device);
  const auto& smoke = facts.launch().smoke.value();
  for (const auto& [kind, devices] : kinds)
    judge_like_parts(devices, saved_flops(smoke, kind.first, kind.second), smoke.bars());
  return all;
}

double saved_flops(const Smoke& smoke, std::string_view model, DataType precision) {
  if (!smoke.baseline) return 0;
  const auto* known = first_where(smoke.baseline->compute, [&](const ModelSpeed& each) {
    return each.model == model && each.precision == precision;
  });
  return known != nullptr ? known->flops : 0;
}

std::string precision_text(const Product& product) {
  return product.precision == DataType::float32 ? "" : fmt::format(" in {}", name_of(product.precision));
}

std::string device_name(const Product& product) { return product.gpu ? fmt::format("cuda:{}", *product.gpu) : "cpu"; }

std::string flops_text(double flops) {
  return flops >= 999.5e9 ? fmt::format("{:.3g} TFLOP/s", flops / 1e12) : fmt::format("{:.3g} GFLOP/s", flops / 1e9);
}

}  // namespace ddpdoctor
