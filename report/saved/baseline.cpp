
#include <fmt/format.h>

#include "diagnosis/smoke/links.h"
#include "report/saved/saved.h"
#include "system/codec.h"
#include "system/json.h"

namespace ddpdoctor {

DDPDOCTOR_CODEC(Baseline)

namespace {

bool is_plausible(const Figures& figures) {
  constexpr std::size_t most = 64;  // they travel with each member
  return figures.links.size() <= most && figures.compute.size() <= most &&
         figures.gpu_paths.size() <= most_kinds_of_paths && figures.inventories.size() <= most_inventories &&
         std::ranges::all_of(figures.inventories, [](const Inventory& each) { return each.size() <= most; }) &&
         std::ranges::all_of(figures.links, [](const auto& link) { return link.second > Rate{}; }) &&
         std::ranges::all_of(figures.compute, [](const ModelSpeed& each) { return each.flops > 0; });
}

}  // namespace

Baseline baseline_in(std::string_view report) {
  const auto json = parse_report(report);
  Baseline baseline;
  auto& figures = baseline.figures;
  try {
    if (const auto command = json.at("command").get<std::string>(); command != "smoke")
      throw UnusableReport(
          fmt::format("it is a report of {}; save one with ddpdoctor smoke --json FILE", shown(command)));
    if (json.at("verdict") == "fail")
      throw UnusableReport("that run failed, and a baseline must come from a run that did not fail");
    const auto& smoke = json.at("smoke");
    load_json(smoke.at("figures"), figures);
    baseline.good = smoke.value("good", Strings{});
    for (const auto& load : smoke.value("load", Json::array())) {
      const Rate traffic{1e9 * std::max(load.value("traffic", 0.0), load.value("rdma_traffic", 0.0))};
      baseline.was_busy |= load.value("cpu", 0.0) > busy_cpu_share || traffic > busy_traffic;
    }
  } catch (const UnusableReport&) {
    throw;
  } catch (const std::exception&) {
    throw UnusableReport("its fields are damaged");
  }
  if (figures.links.empty() && figures.compute.empty() && !figures.bus_bandwidth)
    throw UnusableReport("that run measured nothing");
  if (!is_plausible(figures)) throw UnusableReport("its figures are damaged");
  return baseline;
}

}  // namespace ddpdoctor
