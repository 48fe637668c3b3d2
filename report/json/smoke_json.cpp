
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/differences.h"
#include "diagnosis/smoke/rules.h"
#include "report/json/parts.h"
#include "system/json.h"
#include "system/text/phrases.h"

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
                       {"device", device_name(product)},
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

}  // namespace ddpdoctor
