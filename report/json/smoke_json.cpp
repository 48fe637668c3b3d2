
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
    for (const auto& [from, to, was_alone, result, purpose, round] : survey.tests) {
      const bool has_passed = result.rate > Rate{};
      links.push_back({{"network", survey.network},
                       {"from", facts.roster[from].node},
                       {"to", facts.roster[to].node},
                       {"alone", was_alone},
                       {"purpose", name_of(purpose)},
                       {"bandwidth", has_passed ? Json(result.rate.gigabytes()) : Json()},
                       {"latency_us", has_passed ? Json(microseconds(result.latency)) : Json()},
                       {"loss", result.losses.sent > 0 ? Json(result.losses.share()) : Json()}});
    }
  }
  return links;
}

Json rates_json(const RunFacts& facts) {
  Json rates = Json::array();
  for (const auto& survey : facts.smoke->links) {
    for (const auto& [node, own] : links_of(facts, survey).nodes) {
      rates.push_back({{"network", survey.network},
                       {"node", facts.roster[node].node},
                       {"out", own.out.rate.gigabytes()},
                       {"out_noise", own.out.noise},
                       {"in", own.in.rate.gigabytes()},
                       {"in_noise", own.in.noise},
                       {"slowest_path", own.worst.gigabytes()}});
    }
  }
  return rates;
}

Json uplinks_json(const RunFacts& facts) {
  Json uplinks = Json::array();
  for (const auto& survey : facts.smoke->links) {
    for (const auto& uplink : links_of(facts, survey).uplinks) {
      Strings groups;
      for (const auto& group : uplink.groups) groups.push_back(whole_host_list(names_at(facts.roster, group)));
      const bool is_measured = uplink.together > Rate{};
      uplinks.push_back({{"network", survey.network},
                         {"groups", groups},
                         {"within", uplink.within.gigabytes()},
                         {"alone", uplink.alone.gigabytes()},
                         {"pairs", uplink.pairs},
                         {"together", is_measured ? Json(uplink.together.gigabytes()) : Json()},
                         {"oversubscription", is_measured ? Json(uplink.oversubscription()) : Json()}});
    }
  }
  return uplinks;
}

Json compute_json(const RunFacts& facts) {
  Json devices = Json::array();
  for (const auto& device : device_speeds(facts)) {
    const auto& product = device.best;
    devices.push_back({{"node", facts.roster[product.member].node},
                       {"device", device_name(product)},
                       {"model", product.model},
                       {"precision", name_of(product.precision)},
                       {"gflops", product.flops / 1e9},
                       {"busy", device.is_busy}});
  }
  return devices;
}

Json gpu_paths_json(const RunFacts& facts) {
  auto paths = copy_speeds(facts);
  append(paths, node_allreduce_speeds(facts));
  Json all = Json::array();
  for (const auto& path : paths) {
    all.push_back({{"node", facts.roster[path.member].node},
                   {"from", save_json(path.from)},
                   {"to", save_json(path.to)},
                   {"bandwidth", path.rate / 1e9},
                   {"usual", path.usual / 1e9}});
  }
  return all;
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

Json smoke_json(const Report& report) {
  const auto& facts = report.groups.front().facts;
  const auto& [good, bad, undetermined, reasons, headline] = report.diagnosis.fitness.value();
  const auto if_measured = [&](const auto& json_of) { return facts.smoke ? json_of(facts) : Json::array(); };
  return {{"good", good},
          {"bad", bad},
          {"undetermined", undetermined},
          {"exclude", whole_host_list(bad)},
          {"headline", headline},
          {"reasons", reasons},
          {"command_line", report.command_line},
          {"rates", if_measured(rates_json)},
          {"uplinks", if_measured(uplinks_json)},
          {"figures", save_json(report.saved_figures ? *report.saved_figures : figures_of(facts))},
          {"differences", if_measured([](const RunFacts& run) { return save_json(differences_between_nodes(run)); })},
          {"load", if_measured(busyness_json)},
          {"compute", if_measured(compute_json)},
          {"gpu_paths", if_measured(gpu_paths_json)},
          {"links", if_measured(links_json)}};
}

}  // namespace ddpdoctor
