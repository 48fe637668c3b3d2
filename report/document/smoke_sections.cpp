// What an administrator, or a vendor, needs to check a smoke test's verdict.
#include <fmt/format.h>

#include "diagnosis/gpu/names.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/rules.h"
#include "report/document/document.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

Tone tone_of(const Member& member, const Fitness& fitness) {
  const auto& name = member.listed_name();
  return std::ranges::binary_search(fitness.bad, name, natural_less) ? Tone::bad
         : fitness.reasons.contains(name)                            ? Tone::warn
                                                                     : Tone::plain;
}

Section rates_section(const RunFacts& facts, const LinkSurvey& survey, const Fitness& fitness) {
  const auto outcome = links_of(facts, survey);
  Table table{{"Node", "Sends", "Receives", "Its slowest path"}};
  for (const auto& [node, rates] : outcome.nodes) {
    table.rows.push_back(
        {{facts.roster[node].node, estimate_text(rates.out), estimate_text(rates.in), rate_text(rates.worst)},
         tone_of(facts.roster[node], fitness)});
  }
  std::ranges::stable_sort(table.rows, std::greater{}, &TableRow::tone);
  return {"Each node's rates over " + survey.network,
          {Paragraph{fmt::format("The best rate among similar nodes is {}.", rate_text(outcome.standard))}, table}};
}

Section bars_section(const Smoke& smoke, const std::string& command_line) {
  const auto [warning, error] = smoke.bars();
  Bullets bars{{smoke.tolerance ? fmt::format("A confirmed shortfall of more than {} is an error.", share_text(error))
                                : fmt::format("A confirmed shortfall is a warning from {}, and an error from {}.",
                                              share_text(warning), share_text(error))}};
  if (smoke.least_link) bars.items.push_back(fmt::format("Each path must reach {}.", rate_text(*smoke.least_link)));
  if (smoke.least_bus_bandwidth)
    bars.items.push_back(
        fmt::format("The allreduce must reach a bus bandwidth of {}.", rate_text(*smoke.least_bus_bandwidth)));
  const auto baseline = smoke.baseline.value_or(Figures{});
  for (const auto& [network, rate] : baseline.links)
    bars.items.push_back(fmt::format("The baseline has {} over {}.", rate_text(rate), network));
  if (!smoke.baseline)
    bars.items.emplace_back("There was no baseline, so the nodes are compared only with each other.");
  Section section{"How it was judged", {bars}};
  if (!command_line.empty()) section.blocks.emplace_back(Listing{{command_line}});
  return section;
}

std::vector<Strings> parts_of(const RunFacts& facts, const NodeState& state) {
  const auto& host = facts.roster[state.member].host;
  const auto& hardware = state.hardware;
  std::vector<Strings> parts{
      {"machine",
       fmt::format("{}{}{}", hardware.product, hardware.product.empty() ? "" : ", ", bytes_text(hardware.memory)),
       hardware.serial, hardware.bios, ""}};
  for (const auto& card : hardware.cards) {
    const auto* interface = host.interface_named(card.name);
    parts.push_back({card.name, card.model.empty() ? "virtual" : card.model,
                     interface != nullptr ? interface->mac : card.guid, card.firmware, card.pcie});
  }
  for (int ordinal = 0; const auto& gpu : host.cuda.gpus) {
    const auto* health = health_of(facts, state.member, ordinal++);
    const bool has_serial = health != nullptr && !health->serial.empty();
    parts.push_back({"GPU " + gpu.bus_id, gpu.name, has_serial ? health->serial : gpu.uuid,
                     health != nullptr ? health->vbios : "", ""});
  }
  return parts;
}

std::vector<Section> gpu_section(const RunFacts& facts) {
  constexpr std::size_t most_rows = 512;
  std::map<std::pair<Position, int>, std::array<std::optional<Rate>, 2>> copies;  // from the host, and from a peer
  std::set<std::pair<Position, int>> slow;
  for (const auto& path : copy_speeds(facts)) {
    keep_least(copies[{path.member, *path.to}].at(path.from ? 1 : 0), {Rate{path.rate}});
    if (path.is_slow() && !path.from) slow.insert({path.member, *path.to});
  }
  Table table{{"Node", "GPU", "Under load", "PCIe", "From the host", "From its slowest peer", "Memory tested"}};
  const auto known = [](const std::optional<Rate>& rate) { return rate ? gigabytes_text(*rate) : ""; };
  for (const auto& device : device_speeds(facts)) {
    const auto& product = device.best;
    const auto& load = product.load;
    if (!product.gpu || (load.samples == 0 && product.memory_tested == 0)) continue;
    const auto& [from_host, from_peer] = copies[{product.member, *product.gpu}];
    table.rows.push_back(
        {{facts.roster[product.member].node, short_gpu_text(facts, product.member, *product.gpu), load_text(load),
          load.pcie_lanes > 0 ? fmt::format("x{}, generation {}", load.pcie_lanes, load.pcie_generation) : "",
          known(from_host), known(from_peer), bytes_text(product.memory_tested)},
         device.is_slow() || slow.contains({product.member, *product.gpu}) ? Tone::bad : Tone::plain});
  }
  if (table.rows.empty()) return {};
  std::ranges::stable_sort(table.rows, std::greater{}, &TableRow::tone);
  const bool is_cut = table.rows.size() > most_rows;
  table.rows.resize(std::min(table.rows.size(), most_rows));
  return {{is_cut ? fmt::format("The first {} GPUs", most_rows) : "Each GPU", {table}}};
}

std::vector<Section> hardware_section(const RunFacts& facts, const Fitness& fitness) {
  constexpr std::size_t most_nodes = 64;
  const auto& nodes = facts.smoke->nodes;
  Table table{{"Node", "Part", "Model", "Serial or address", "Firmware", "PCIe"}};
  std::size_t listed = 0;
  for (const auto& state : nodes) {
    const auto& member = facts.roster[state.member];
    const auto tone = tone_of(member, fitness);
    if (state.hardware.memory == 0 || (nodes.size() > most_nodes && tone == Tone::plain) || ++listed > most_nodes)
      continue;
    for (auto& cells : parts_of(facts, state)) {
      cells.insert(cells.begin(), member.node);
      table.rows.push_back({std::move(cells), tone});
    }
  }
  if (table.rows.empty()) return {};
  std::ranges::stable_sort(table.rows, std::greater{}, &TableRow::tone);
  return {{nodes.size() > most_nodes ? "Hardware of nodes with findings" : "Hardware", {table}}};
}

}  // namespace

std::vector<Section> smoke_sections(const Report& report) {
  const auto* facts = report.facts();
  const auto& fitness = report.diagnosis.fitness;
  if (facts == nullptr || !facts->smoke || !fitness) return {};
  std::vector<Section> sections{bars_section(facts->launch().smoke.value(), report.command_line)};
  for (const auto& survey : facts->smoke->links) sections.push_back(rates_section(*facts, survey, *fitness));
  append(sections, gpu_section(*facts));
  append(sections, hardware_section(*facts, *fitness));
  return sections;
}

}  // namespace ddpdoctor
