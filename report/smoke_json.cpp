#include "report/smoke_json.h"

#include <fmt/format.h>

#include "diagnosis/compute_outcome.h"
#include "diagnosis/differences.h"
#include "diagnosis/fitness.h"
#include "report/json_report.h"
#include "system/json.h"
#include "system/phrases.h"

namespace ddpdoctor {
namespace {

Json links_json(const RunFacts& facts) {
  Json links = Json::array();
  for (const auto& survey : facts.smoke->links) {
    for (const auto& [from, to, was_alone, result] : survey.tests) {
      const bool has_passed = result.rate > Rate{};
      links.push_back({{"network", survey.network},
                       {"from", facts.roster[from].node},
                       {"to", facts.roster[to].node},
                       {"alone", was_alone},
                       {"bandwidth", has_passed ? Json(result.rate.gigabytes()) : Json()},
                       {"latency_us", has_passed ? Json(microseconds(result.latency)) : Json()},
                       {"loss", result.losses.sent > 0 ? Json(result.losses.share()) : Json()}});
    }
  }
  return links;
}

Json compute_json(const RunFacts& facts) {
  Json devices = Json::array();
  for (const auto& device : device_speeds(facts)) {
    const auto& product = device.best;
    devices.push_back({{"node", facts.roster[product.member].node},
                       {"device", product.gpu ? fmt::format("cuda:{}", *product.gpu) : "cpu"},
                       {"model", product.model},
                       {"gflops", product.flops / 1e9},
                       {"busy", device.is_busy}});
  }
  return devices;
}

Json busyness_json(const RunFacts& facts) {
  Json nodes = Json::array();
  for (const auto& state : facts.smoke->nodes) {
    Json counters = Json::object();
    for (const auto& rise : state.rises) counters[rise.name] = rise.count;
    nodes.push_back({{"node", facts.roster[state.member].node},
                     {"cpu", state.load.cpus},
                     {"traffic", state.load.traffic.gigabytes()},
                     {"rdma_traffic", state.load.rdma_traffic.gigabytes()},
                     {"counters", counters}});
  }
  return nodes;
}

bool is_plausible(const Figures& figures) {
  constexpr std::size_t most = 64;  // they travel with each member
  return figures.links.size() <= most && figures.compute.size() <= most &&
         std::ranges::all_of(figures.links, [](const auto& link) { return link.second > Rate{}; }) &&
         std::ranges::all_of(figures.compute, [](const ModelSpeed& each) { return each.flops > 0; });
}

}  // namespace

Json smoke_json(const RunFacts& facts, const Diagnosis& diagnosis) {
  const auto& [good, bad, undetermined] = *diagnosis.fitness;
  const auto if_measured = [&](const auto& json_of) { return facts.smoke ? json_of(facts) : Json::array(); };
  return {{"good", good},
          {"bad", bad},
          {"undetermined", undetermined},
          {"exclude", whole_host_list(bad)},
          {"figures", save_json(figures_of(facts))},
          {"differences", if_measured([](const RunFacts& run) { return save_json(differences_between_nodes(run)); })},
          {"load", if_measured(busyness_json)},
          {"compute", if_measured(compute_json)},
          {"links", if_measured(links_json)}};
}

SavedFigures saved_figures(std::string_view report) {
  constexpr std::string_view how = "; save one with ddpdoctor smoke --json FILE";
  const auto json = json_detail::has_modest_shape(report) ? Json::parse(report, nullptr, false) : Json();
  if (!json.is_object() || !json.contains("schema"))
    return {.error = fmt::format("it is not a whole JSON report{}", how)};
  try {
    if (json.at("schema").get<int>() > report_schema) return {.error = "a newer ddpdoctor wrote it"};
    if (const auto command = json.at("command").get<std::string>(); command != "smoke")
      return {.error = fmt::format("it is a report of {}{}", shown(command), how)};
    if (json.at("verdict") == "fail") return {.error = "that run failed, and a baseline must be a sound one"};
    SavedFigures saved;
    load_json(json.at("smoke").at("figures"), saved.figures);
    const auto& figures = saved.figures;
    if (!is_plausible(figures)) saved.error = "its figures are damaged";
    if (figures.links.empty() && figures.compute.empty() && !figures.bus_bandwidth)
      saved.error = "that run measured nothing";
    return saved;
  } catch (const std::exception&) {
    return {.error = "its fields are damaged"};
  }
}

}  // namespace ddpdoctor
