// A baseline also says what a node should have.
#include "diagnosis/smoke/links.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view memory = "memory";
constexpr std::string_view speed_ending = " speed";

template <class Range, class Name>
Stock stock_of(const Range& things, const Name& model_of) {
  std::set<std::string> models;
  for (const auto& thing : things) models.insert(std::invoke(model_of, thing));
  return {join({models.begin(), models.end()}, " and "), static_cast<double>(std::ranges::size(things))};
}

// What could not be read is left out.
Inventory inventory_of(const RunFacts& facts, const NodeState& state, const Interface* interface) {
  const auto& host = facts.roster[state.member].host;
  const auto& cards = state.hardware.cards;
  Inventory inventory{{"GPUs", stock_of(host.cuda.gpus, &Gpu::name)}};
  const auto active = those(host.rdma.ports, [](const RdmaPort& port) { return port.is_active(); });
  inventory["active RDMA ports"] = stock_of(active, [&](const RdmaPort& port) {
    const auto card = std::ranges::find(cards, port.device, &Card::name);
    return card != cards.end() ? card->model : "";
  });
  for (const auto& port : active) inventory["total RDMA speed"].amount += port.rate.bytes_per_second;
  if (interface != nullptr) {
    if (interface->speed) inventory["link speed"] = {"", interface->speed->bytes_per_second};
    if (!cards.empty() && !cards.front().model.empty()) inventory["network card"] = {cards.front().model};
  }
  if (state.hardware.memory > 0) inventory[std::string(memory)] = {"", static_cast<double>(state.hardware.memory)};
  if (host.resources) inventory["CPUs"] = {state.software.cpu, static_cast<double>(host.resources->online_cpus)};
  if (!state.software.driver.empty()) inventory["driver"] = {state.software.driver};
  return inventory;
}

// The kernel keeps a little more or less memory for itself, but never a module's worth.
bool are_alike(const std::string& name, const Stock& one, const Stock& other) {
  return one.model == other.model && std::abs(one.amount - other.amount) <= (name == memory ? 0.015 * other.amount : 0);
}

Strings differences(const Inventory& own, const Inventory& expected) {
  Strings names;
  for (const auto& [name, stock] : expected) {
    if (own.contains(name) && !are_alike(name, own.at(name), stock)) names.push_back(name);
  }
  return names;
}

std::string text_of(const std::string& name, const Stock& stock) {
  if (name == memory) return bytes_text(static_cast<Bytes>(std::clamp(stock.amount, 0.0, 1e18)));
  if (name.ends_with(speed_ending)) return rate_text({stock.amount});
  if (stock.amount == 0) return stock.model.empty() ? "none" : stock.model;
  return fmt::format("{:g}{}{}", stock.amount, stock.model.empty() ? "" : " x ", stock.model);
}

}  // namespace

std::vector<Inventory> inventories_of(const RunFacts& facts) {
  std::vector<std::pair<std::size_t, Inventory>> kinds;
  const auto interfaces = job_interfaces(facts);
  for (const auto& state : facts.smoke->nodes) {
    auto own = inventory_of(facts, state, interfaces[state.member]);
    auto* kind = first_where(kinds, [&](const auto& known) { return differences(own, known.second).empty(); });
    if (kind == nullptr && kinds.size() < 8 * most_inventories) kind = &kinds.emplace_back(0, std::move(own));
    if (kind != nullptr) ++kind->first;
  }
  std::ranges::stable_sort(kinds, std::greater{}, [](const auto& kind) { return kind.first; });
  std::vector<Inventory> inventories;
  for (auto& [count, inventory] : kinds) {
    if (inventories.size() < most_inventories) inventories.push_back(std::move(inventory));
  }
  return inventories;
}

Findings inventory_findings(const RunFacts& facts) {
  const auto& baseline = facts.launch().smoke->baseline;
  if (!baseline || baseline->inventories.empty()) return {};
  std::map<std::pair<Severity, std::string>, Finding> found;
  const auto interfaces = job_interfaces(facts);
  for (const auto& state : facts.smoke->nodes) {
    const auto own = inventory_of(facts, state, interfaces[state.member]);
    const auto expected = std::ranges::min(baseline->inventories, {},
                                           [&](const Inventory& each) { return differences(own, each).size(); });
    for (const auto& name : differences(own, expected)) {
      const auto& [has, should] = std::tie(own.at(name), expected.at(name));
      const bool lacks = has.amount < should.amount && !are_alike(name, {"", has.amount}, {"", should.amount});
      const auto what =
          fmt::format("{}: {}, where the baseline has {}", name, text_of(name, has), text_of(name, should));
      auto& finding = found[{lacks ? Severity::error : Severity::warning, what}];
      finding.nodes.push_back(facts.roster[state.member].node);
    }
  }
  Findings findings;
  for (auto& [key, finding] : found) {
    const auto hosts = host_list(finding.nodes);
    const auto& [severity, what] = key;
    findings.push_back({.code = Code::node_mismatch,
                        .severity = severity,
                        .nodes = std::move(finding.nodes),
                        .summary = fmt::format("On {}, {}", hosts, what),
                        .fix = {.text = severity == Severity::error
                                            ? "Look there for a part that is missing, badly seated or switched off. If "
                                              "the node is meant to be smaller, use a baseline of its own kind."
                                            : "Make it like the others, or save a new baseline."},
                        .brief = fmt::format("on {}, {}", hosts, what)});
  }
  return findings;
}

}  // namespace ddpdoctor
