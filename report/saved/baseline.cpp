
#include <fmt/format.h>

#include "report/saved/saved.h"
#include "system/codec.h"
#include "system/json.h"

namespace ddpdoctor {

DDPDOCTOR_CODEC(Figures)

namespace {

bool is_plausible(const Figures& figures) {
  constexpr std::size_t most = 64;  // they travel with each member
  return figures.links.size() <= most && figures.compute.size() <= most &&
         std::ranges::all_of(figures.links, [](const auto& link) { return link.second > Rate{}; }) &&
         std::ranges::all_of(figures.compute, [](const ModelSpeed& each) { return each.flops > 0; });
}

}  // namespace

Figures baseline_in(std::string_view report) {
  const auto json = parse_report(report);
  Figures figures;
  try {
    if (const auto command = json.at("command").get<std::string>(); command != "smoke")
      throw UnusableReport(
          fmt::format("it is a report of {}; save one with ddpdoctor smoke --json FILE", shown(command)));
    if (json.at("verdict") == "fail") throw UnusableReport("that run failed, and a baseline must be a sound one");
    load_json(json.at("smoke").at("figures"), figures);
  } catch (const UnusableReport&) {
    throw;
  } catch (const std::exception&) {
    throw UnusableReport("its fields are damaged");
  }
  if (figures.links.empty() && figures.compute.empty() && !figures.bus_bandwidth)
    throw UnusableReport("that run measured nothing");
  if (!is_plausible(figures)) throw UnusableReport("its figures are damaged");
  return figures;
}

}  // namespace ddpdoctor
