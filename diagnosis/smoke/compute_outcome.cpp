#include "diagnosis/smoke/compute_outcome.h"

#include <fmt/format.h>

namespace ddpdoctor {
namespace {

double median_speed(const std::vector<DeviceSpeed*>& devices) {
  std::vector<double> values;
  values.reserve(devices.size());
  for (const auto* device : devices) values.push_back(device->best.flops);
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

std::vector<DeviceSpeed> device_speeds(const RunFacts& facts) {
  std::map<std::pair<Position, std::optional<int>>, DeviceSpeed> by_device;
  for (const auto& product : facts.smoke->products) {
    if (product.outcome != ProductOutcome::passed || product.flops <= 0) continue;
    auto& device = by_device.try_emplace({product.member, product.gpu}, DeviceSpeed{product}).first->second;
    ++device.tests;
    device.best.flops = std::max(device.best.flops, product.flops);
    device.best.best_flops = std::max(device.best.best_flops, product.best_flops);
    device.is_busy |= product.gpu ? product.is_shared : load_on(facts, product.member).cpus > busy_cpu_share;
  }
  std::map<std::string_view, std::vector<DeviceSpeed*>> by_model;
  for (auto& [key, device] : by_device) by_model[device.best.model].push_back(&device);
  const auto saved = facts.launch().smoke->baseline.value_or(Figures{}).compute;
  for (const auto& [model, devices] : by_model) {
    const auto known = std::ranges::find(saved, model, &ModelSpeed::model);
    const double baseline = known != saved.end() ? known->flops : 0;
    const double usual = median_speed(devices);
    const double standard = std::max(usual, baseline);
    for (auto* device : devices) {
      device->usual = usual;
      device->baseline = baseline;
      device->share = (device->is_busy ? device->best.best_flops : device->best.flops) / standard;
    }
  }
  std::vector<DeviceSpeed> all;
  all.reserve(by_device.size());
  for (const auto& [key, device] : by_device) all.push_back(device);
  return all;
}

std::string device_name(const Product& product) { return product.gpu ? fmt::format("cuda:{}", *product.gpu) : "cpu"; }

std::string flops_text(double flops) {
  return flops >= 999.5e9 ? fmt::format("{:.3g} TFLOP/s", flops / 1e12) : fmt::format("{:.3g} GFLOP/s", flops / 1e9);
}

}  // namespace ddpdoctor
