#include "diagnosis/gpu/actions.h"
#include "diagnosis/gpu/names.h"
#include "diagnosis/gpu/rules.h"
#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/smoke/rules.h"

namespace ddpdoctor {
namespace {

// Like GPUs round alike, so one that gives other bits has miscomputed where no check of its own could tell.
void judge_bits(const RunFacts& facts, Findings& findings) {
  using Gpus = std::set<std::pair<Position, int>>;
  std::map<std::tuple<std::string, DataType, std::string>, std::map<std::string, Gpus>> kinds;
  for (const auto& product : facts.smoke->products) {
    if (product.gpu && !product.bits.empty() && product.outcome == ProductOutcome::passed)
      kinds[{product.model, product.precision, product.recipe}][product.bits].insert({product.member, *product.gpu});
  }
  for (const auto& [kind, results] : kinds) {
    if (results.size() == 1) continue;
    const auto count_of_gpus = [](const auto& result) { return result.second.size(); };
    const auto& usual = *std::ranges::max_element(results, {}, count_of_gpus);
    const bool is_tied = std::ranges::count(results, usual.second.size(), count_of_gpus) > 1;
    for (const auto& [bits, gpus] : results) {
      if (!is_tied && bits == usual.first) continue;
      for (const auto& [member, gpu] : gpus) {
        const auto& node = facts.roster[member].node;
        add_or_join(findings, {.code = Code::gpu_hardware,
                               .nodes = {node},
                               .summary = is_tied ? "GPUs of the same model give different results for the same matrix "
                                                    "product. The test can't tell which is wrong"
                                                  : "A GPU gives a different result for the same matrix product than "
                                                    "others of its model, so it corrupts results",
                               .evidence = {fmt::format(
                                   "{}: {} gives {}{}", node, gpu_text(facts, member, gpu), bits,
                                   is_tied ? "" : fmt::format(", and {} give {}", usual.second.size(), usual.first))},
                               .fix = {.text = is_tied ? "Run it again with one more GPU of that model."
                                                       : std::string(advice_for(Action::replace))},
                               .is_undetermined = is_tied,
                               .brief = is_tied ? "GPUs of the same model give different results"
                                                : fmt::format("{}'s {} computes wrong results", node,
                                                              short_gpu_text(facts, member, gpu))});
      }
    }
  }
}

// Where it is slow too, that finding says why. A power cap is usual under this load, and so is heat on a desktop.
void judge_slowdowns(const RunFacts& facts, Findings& findings) {
  for (const auto& device : device_speeds(facts)) {
    const auto& product = device.best;
    const auto& [load, member] = std::tie(product.load, facts.roster[product.member]);
    if (!product.gpu || device.is_slow()) continue;
    const bool is_hot = load.lasts(load.too_hot) && !member.host.cuda.card_at(*product.gpu).is_display;
    if (!is_hot && !load.lasts(load.power_brake)) continue;
    add_or_join(findings, {.code = Code::slow_compute,
                           .severity = Severity::warning,
                           .nodes = {member.node},
                           .summary = is_hot ? "A GPU lowers its clock because it is too hot"
                                             : "The hardware holds a GPU's clock down",
                           .evidence = {fmt::format("{}: {}: {}", member.node,
                                                    gpu_text(facts, product.member, *product.gpu), load_text(load))},
                           .fix = {.text = is_hot ? "Have its fans, air flow and heat sink looked at."
                                                  : "Have the node's power supplies and cables looked at."}});
  }
}

struct CounterKind {
  std::optional<std::uint64_t> GpuCounters::* counter;
  std::string_view name;
  double usual_a_minute;  // sound links retry now and then: DCGM allows 31 on a x16 of the fifth generation
  Code code;
  Action action;
};

constexpr auto counter_kinds = std::to_array<CounterKind>({
    {&GpuCounters::corrected, "corrected ECC errors", 100, Code::gpu_hardware, Action::reset_later},
    {&GpuCounters::pcie_replays, "PCIe replays", 32, Code::link_errors, Action::reseat},
    {&GpuCounters::nvlink_replays, "NVLink replays and CRC errors", 100, Code::link_errors, Action::reset_later},
    {&GpuCounters::nvlink_recoveries, "NVLink recoveries", 0, Code::link_errors, Action::reset_later},
});

void judge_changes(const Member& member, const GpuHealth& before, const GpuHealth& after, Duration between,
                   Findings& findings) {
  const auto add = [&](Code code, Severity severity, std::string summary, const std::string& detail, Action action) {
    const auto line = fmt::format("{}: {} {}", member.node, gpu_text(member, before), detail);
    add_or_join(findings, {.code = code,
                           .severity = severity,
                           .nodes = {member.node},
                           .summary = std::move(summary),
                           .evidence = {line},
                           .fix = {.text = std::string(advice_for(action))},
                           .brief = line});
  };
  for (const int xid : after.xids.value_or(std::vector<int>{})) {
    // The doctor's own work is the job here.
    if (const auto* kind = kind_of_xid(xid))
      add(Code::gpu_hardware, kind->for_the_node, fmt::format("{} during the test", kind->meaning),
          fmt::format("raised Xid {}", xid), kind->action == Action::restart_job ? Action::reset_later : kind->action);
  }
  for (const auto& kind : counter_kinds) {
    const auto [from, to] =
        std::pair((before.counters.*kind.counter).value_or(UINT64_MAX), (after.counters.*kind.counter).value_or(0));
    if (to > from && static_cast<double>(to - from) > kind.usual_a_minute * std::max(seconds(between) / 60, 1.0))
      add(kind.code, Severity::warning, fmt::format("A GPU's {} rose during the test", kind.name),
          fmt::format("had {} more", to - from), kind.action);
  }
}

void judge_last_reading(const RunFacts& facts, Findings& findings) {
  const auto& [first, last] = std::tie(facts.devices.health, facts.smoke->health);
  if (first.empty() || last.empty()) return;
  const auto known = gpu_health_findings(facts, first);
  for (auto& finding : gpu_health_findings(facts, last)) {
    const auto is_known = [&](const Finding& each) { return each.summary == finding.summary && each.covers(finding); };
    if (finding.severity != Severity::info && std::ranges::none_of(known, is_known))
      findings.push_back(std::move(finding));
  }
  for (Position i = 0; i < first.size(); ++i) {
    for (const auto& before : first[i].gpus) {
      const auto after = std::ranges::find(last[i].gpus, before.bus_id, &GpuHealth::bus_id);
      if (after != last[i].gpus.end())
        judge_changes(facts.roster[i], before, *after, last[i].watched - first[i].watched, findings);
    }
  }
}

}  // namespace

std::string load_text(const GpuLoad& load) {
  Strings figures;
  if (load.megahertz > 0) figures.push_back(fmt::format("{} MHz", load.megahertz));
  if (load.celsius > 0) figures.push_back(fmt::format("{} C", load.celsius));
  if (load.watts > 0) figures.push_back(fmt::format("{} W of {} W", load.watts, load.power_limit));
  Strings causes;
  if (load.lasts(load.too_hot)) causes.emplace_back("heat");
  if (load.lasts(load.power_brake)) causes.emplace_back("the hardware's power brake");
  if (load.lasts(load.power_cap) && load.power_limit < load.default_power_limit)
    causes.push_back(fmt::format("a power limit under its usual {} W", load.default_power_limit));
  if (load.lasts(load.clock_setting)) causes.emplace_back("a manual clock setting");
  return join(figures, ", ") + (causes.empty() ? "" : "; held back by " + list_of(causes));
}

Findings gpu_load_findings(const RunFacts& facts) {
  Findings findings;
  judge_bits(facts, findings);
  judge_slowdowns(facts, findings);
  judge_last_reading(facts, findings);
  return findings;
}

}  // namespace ddpdoctor
