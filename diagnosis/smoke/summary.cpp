
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/rules.h"
#include "diagnosis/train/rules.h"

namespace ddpdoctor {
namespace {

std::size_t pairs_among(const LinkOutcome& outcome) { return outcome.nodes.size() * (outcome.nodes.size() - 1) / 2; }

std::string coverage_text(const LinkOutcome& outcome) {
  const auto all = pairs_among(outcome);
  if (outcome.pairs >= all) return all == 1 ? "1 pair" : fmt::format("all {} pairs", all);
  return fmt::format("a sample of {} of the {} pairs, covering every node", outcome.pairs, all);
}

StageSummary links_stage(const RunFacts& facts) {
  const auto nodes = node_names(facts.roster).size();
  if (nodes == 1)
    return facts.launch().smoke->stages.size() == 1 ? skipped("one node has no links")
                                                    : not_needed("one node has no links");
  if (facts.smoke->links.empty()) return skipped("needs two nodes with working addresses");
  Strings parts;
  for (const auto& survey : facts.smoke->links) {
    const auto outcome = links_of(facts, survey);
    auto& text = parts.emplace_back(fmt::format("{} on {}", survey.network, coverage_text(outcome)));
    const auto saved = facts.launch().smoke->baseline.value_or(Figures{}).links;
    if (outcome.nodes.size() < nodes) text += fmt::format(" of {} nodes", outcome.nodes.size());
    text += fmt::format(": {} on the faster paths", rate_text(std::max(outcome.standard, outcome.slowest_rate)));
    if (has_baseline(facts, survey)) text += fmt::format(" (baseline {})", rate_text(saved.at(survey.network)));
    text += fmt::format(", {} on the slowest ({} -> {}), median latency {}", rate_text(outcome.slowest_rate),
                        facts.roster[outcome.slowest.from].node, facts.roster[outcome.slowest.to].node,
                        latency_text(outcome.latency));
    if (const auto& few = outcome.neighbours; !few.empty())
      text += fmt::format("; {} are faster only with each other",
                          host_list(names_at(facts.roster, {few.begin(), few.end()})));
  }
  return {true, list_of(parts, 3)};
}

// Of the GPU that had the least tested.
std::string memory_text(const std::vector<Product>& products) {
  std::map<std::pair<Position, int>, Bytes> tested;
  for (const auto& each : products) {
    if (each.gpu) tested[{each.member, *each.gpu}] += each.memory_tested;
  }
  if (tested.empty()) return "";
  const auto least = std::ranges::min_element(tested, {}, [](const auto& entry) { return entry.second; })->second;
  return least > 0 ? fmt::format("; pattern test on at least {} of each GPU's memory", bytes_text(least))
                   : "; some GPU's memory was not tested";
}

std::string node_tests_text(const RunFacts& facts) {
  const auto nodes = node_allreduce_speeds(facts);
  if (nodes.empty() || !spans_nodes(facts.roster)) return "";
  const auto& slowest = *std::ranges::min_element(nodes, {}, &GpuPath::rate);
  return fmt::format("; within a node, at least {} ({})", rate_text({slowest.rate}), facts.roster[slowest.member].node);
}

StageSummary compute_stage(const RunFacts& facts) {
  const auto& products = facts.smoke->products;
  std::map<std::tuple<bool, std::string, DataType>, std::vector<DeviceSpeed>> kinds;
  for (auto& device : device_speeds(facts))
    kinds[{!device.best.gpu, device.best.model, device.best.precision}].push_back(device);
  Strings parts;
  for (const auto& [kind, devices] : kinds) {
    const auto& first = devices.front();
    const auto where =
        !first.best.gpu ? "one core of " + count_of(devices.size(), "node") : count_of(devices.size(), "GPU");
    const auto& slowest =
        std::ranges::min_element(devices, {}, [](const DeviceSpeed& each) { return each.best.flops; })->best;
    parts.push_back(fmt::format("{}{} on {}{}", flops_text(first.usual), precision_text(first.best), where,
                                first.baseline > 0 ? fmt::format(" (baseline {})", flops_text(first.baseline)) : ""));
    if (slowest.flops < first.usual)
      parts.back() +=
          fmt::format(", the slowest {} ({})", flops_text(slowest.flops), facts.roster[slowest.member].node);
  }
  const auto* untested =
      first_where(products, [](const Product& each) { return each.outcome == ProductOutcome::untested; });
  if (untested == nullptr)
    return {!products.empty(), parts.empty()
                                   ? "no matrix product was correct"
                                   : "correct matrix products at " + list_of(parts, 3) + memory_text(products)};
  return {.detail = fmt::format("a {} of {} was not tested: {}{}", untested->gpu ? "GPU" : "CPU",
                                facts.roster[untested->member].node, untested->error,
                                untested->lacks_blas ? "; give --python or set LD_LIBRARY_PATH" : ""),
          .says_enough = true};
}

StageSummary group_stage(const RunFacts& facts) {
  const auto& team = facts.team();
  if (team.smoke && !team.smoke->parts.empty()) {
    const auto& parts = team.smoke->parts;
    const auto failed =
        those(parts, [](const PartTest& part) { return !part.test.failures.empty() || !part.test.row; });
    const auto groups = count_of(parts.size(), "overlapping group");
    if (!failed.empty())
      return {!failed.front().test.failures.empty(), fmt::format("it failed in {} of {}", failed.size(), groups)};
    const auto figures = group_figures(facts);
    return {true,
            fmt::format("checked allreduce in {} that cover every node; the slowest, {}, has a bus bandwidth of {}",
                        groups, figures.group, rate_text(figures.bus_bandwidth.value_or(Rate{})))};
  }
  if (!team.smoke || !team.smoke->collective) {
    const auto why = why_no_group_test(team, all_findings(team));
    return skipped(why.empty() ? "not reached" : why);
  }
  const auto& test = *team.smoke->collective;
  if (!test.failures.empty() || !test.row)
    return {!test.failures.empty(), fmt::format("{} failed", title_of(test.backend))};
  const auto figures = group_figures(facts);
  if (total_ranks(team.roster) == 1) return {true, "checked allreduce with " + figures.group};
  return {true, fmt::format("checked allreduce with {}: bus bandwidth {} at {}{}", figures.group,
                            rate_text(*figures.bus_bandwidth),
                            bytes_text(test.row->step.size(total_ranks(team.roster))), node_tests_text(facts))};
}

StageSummary train_stage(const RunFacts& facts) {
  const auto& team = facts.team();
  if (total_ranks(team.roster) > limits::ranks) return not_needed(fmt::format("more than {} ranks", limits::ranks));
  auto seen = training_stage(team, team.training.empty() ? all_findings(team) : Findings{});
  if (&team != &facts && !team.training.empty())
    seen.detail += ", on " + count_of(node_names(team.roster).size(), "node");
  return seen;
}

// Whether some GPU's copy from the host had nothing to be held to.
bool lacks_like_gpus(const RunFacts& facts) {
  std::map<std::string, int> counts;
  for (const auto& path : copy_speeds(facts)) {
    if (!path.from) ++counts[path.kind];
  }
  return std::ranges::any_of(counts, [](const auto& kind) { return kind.second == 1; });
}

}  // namespace

std::string slowest_path_text(const RunFacts& facts) {
  if (!facts.smoke) return "";
  std::map<bool, LinkOutcome> slowest;  // by whether it is over RDMA
  for (const auto& survey : facts.smoke->links) {
    const auto outcome = links_of(facts, survey);
    auto& known = slowest.try_emplace(survey.is_rdma(), outcome).first->second;
    if (outcome.slowest_rate < known.slowest_rate) known = outcome;
  }
  std::string text;
  for (const auto& [is_rdma, outcome] : slowest) {
    text += fmt::format("; the slowest {} path, {} -> {}, has {}", is_rdma ? "RDMA" : tcp_network,
                        facts.roster[outcome.slowest.from].node, facts.roster[outcome.slowest.to].node,
                        rate_text(outcome.slowest_rate));
  }
  return text;
}

Strings links_not_looked_at(const RunFacts& facts) {
  if (!facts.smoke) return {};
  const auto& smoke = facts.launch().smoke.value();
  Strings parts;
  if (!smoke.baseline && lacks_like_gpus(facts))
    parts.emplace_back("whether the GPUs are fast (give --baseline, or a second node with the same GPUs)");
  for (const auto& survey : facts.smoke->links) {
    const auto outcome = links_of(facts, survey);
    if (outcome.pairs < pairs_among(outcome)) add_unique<std::string>(parts, "some pairs of nodes (raise --budget)");
    if (outcome.unshown > 0) add_unique<std::string>(parts, "some paths by themselves, without other test traffic");
    if (std::ranges::any_of(survey.tests, [](const LinkTest& test) { return test.result.was_cpu_bound; }))
      parts.emplace_back("TCP rates above what one core can send");
    if (outcome.nodes.size() == 2 && !smoke.baseline && !smoke.least_link)
      add_unique<std::string>(parts, "whether the link is fast (give --baseline or --min-link, or a third node)");
  }
  return parts;
}

StageSummary smoke_stage(const RunFacts& facts, SmokeStage stage) {
  if (!facts.launch().smoke->has(stage)) return not_needed("not asked for");
  if (!facts.smoke) return skipped("not reached");
  if (contains(facts.smoke->out_of_time, stage)) return skipped("no time was left; raise --budget");
  if (stage == SmokeStage::links) return links_stage(facts);
  if (stage == SmokeStage::compute) return compute_stage(facts);
  return stage == SmokeStage::collective ? group_stage(facts) : train_stage(facts);
}

}  // namespace ddpdoctor
