#include <fmt/format.h>

#include "diagnosis/smoke/compute_outcome.h"
#include "diagnosis/train/outcome.h"
#include "report/document/document.h"
#include "report/terminal/bench_table.h"
#include "report/terminal/sections.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

std::string number_label(double value) { return fmt::format("{:.6g}", value); }
std::string size_label(double bytes) { return bytes_text(static_cast<Bytes>(std::min(bytes, 1e18))); }
std::string time_label(double time) { return latency_text(Latency(std::llround(std::min(time, 1e9) * 1e9))); }

// One of each collective comes before another type or operator of any, as a chart has room for only a few.
std::vector<const Series*> charted(const std::vector<Series>& all) {
  constexpr std::size_t most = 10;
  std::vector<const Series*> chosen;
  chosen.reserve(all.size());
  for (const auto& series : all) chosen.push_back(&series);
  std::set<Collective> seen;
  std::ranges::stable_partition(chosen,
                                [&](const Series* each) { return seen.insert(each->operation.collective).second; });
  chosen.resize(std::min(chosen.size(), most));
  return chosen;
}

Section sweep_section(const RunFacts& facts, const Speed& speed) {
  const int ranks = sweep_ranks(facts.roster);
  const Axis sizes{"Size", size_label, 2};
  LineChart bandwidth{sizes, {"Bus bandwidth, GB/s", number_label}};
  LineChart latency{sizes, {"Time of one operation", time_label, 10}};
  for (const auto* series : charted(speed.series)) {
    auto& rates = bandwidth.plots.emplace_back(operation_text(series->operation)).points;
    auto& times = latency.plots.emplace_back(operation_text(series->operation)).points;
    for (const auto& row : facts.bench->rows) {
      if (row.step.operation != series->operation) continue;
      const auto size = static_cast<double>(row.step.size(ranks));
      rates.emplace_back(size, row.step.bus_bandwidth(ranks, row.mean_time()).gigabytes());
      times.emplace_back(size, seconds(row.mean_time()));
    }
  }
  Table verdicts{{"Operation", "Largest size", "Bus GB/s", "Expected", "Verdict"}};
  for (const auto& series : speed.series) {
    verdicts.rows.push_back(
        {{operation_text(series.operation), bytes_text(series.largest_size), bandwidth_text(series.bus_bandwidth),
          series.expected ? bandwidth_text(*series.expected) : "", series.verdict},
         series.bottleneck >= Bottleneck::collective ? Tone::warn : Tone::plain});
  }
  Table rows{{"Operation", "Size", "Time out of place", "Time in place", "Bus GB/s, from their mean", "Wrong"}};
  for (const auto& row : facts.bench->rows) {
    const auto wrong = row.out_of_place.wrong.count + row.in_place.wrong.count;
    rows.rows.push_back(
        {{operation_text(row.step.operation), bytes_text(row.step.size(ranks)), latency_text(row.out_of_place.time),
          latency_text(row.in_place.time), bandwidth_text(row.step.bus_bandwidth(ranks, row.mean_time())),
          has_wrong_count(facts, row) ? std::to_string(wrong) : ""},
         wrong > 0 ? Tone::bad : Tone::plain});
  }
  Section section{fmt::format("Collectives in {}", title_of(facts.bench->backend)),
                  {bandwidth, latency, verdicts, rows}};
  if (!speed.verdict.empty()) section.blocks.emplace(section.blocks.begin(), Paragraph{as_sentence(speed.verdict)});
  if (const auto& gradient = speed.gradient) {
    section.blocks.emplace_back(
        Paragraph{fmt::format("Averaging {} of gradients takes about {}{}.", bytes_text(gradient->bytes),
                              latency_text(gradient->time), gradient->is_extrapolated ? " (extrapolated)" : "")});
  }
  return section;
}

Section compute_section(const Roster& roster, std::vector<DeviceSpeed> devices) {
  std::ranges::stable_partition(devices, &DeviceSpeed::is_slow);
  Table table{{"Node", "Device", "Model", "Speed", "Usual"}};
  for (const auto& device : devices) {
    const auto& product = device.best;
    table.rows.push_back({{roster[product.member].node, device_name(product), product.model,
                           flops_text(product.flops) + precision_text(product) + (device.is_busy ? " (busy)" : ""),
                           flops_text(device.usual)},
                          device.is_slow() ? Tone::bad : Tone::plain});
  }
  return {"Matrix product", {table}};
}

std::string support_cell(const SupportRow& row, Collective collective) {
  std::set<std::optional<bool>> answers;
  for (const auto& block : row.blocks) {
    if (contains(block.collectives, collective)) answers.insert(block.support.works);
  }
  if (answers.contains(true)) return answers.size() == 1 ? "yes" : "some";
  return answers.contains(false) ? "no" : "?";
}

Section support_section(const std::vector<SupportRow>& rows) {
  Table table{{"Tensors", "Nodes"}};
  for (const auto collective : all_values<Collective>()) table.header.emplace_back(name_of(collective));
  Bullets reasons;
  for (const auto& row : rows) {
    const auto name = fmt::format("{} {}", name_of(row.backend), name_of(row.tensors));
    auto& cells = table.rows.emplace_back(Strings{name, host_list(row.nodes)}).cells;
    for (const auto collective : all_values<Collective>()) cells.push_back(support_cell(row, collective));
    reasons.items.push_back(fmt::format("{} on {}: {}", name, host_list(row.nodes), join(support_lines(row), " ")));
  }
  return {std::string(support_title), {table, reasons}};
}

Section training_section(const RunFacts& team) {
  const auto model = name_of(team.roster.front().launch.training->model);
  LineChart losses{{"Step", number_label}, {"Loss", number_label}};
  Table table{{"Engine", "Data", "Steps", "Loss", "Accuracy", "Images/s", "Replicas"}};
  for (const auto& run : team.training) {
    auto& points = losses.plots.emplace_back(std::string(title_of(run.engine))).points;
    for (const auto& [step, loss] : run.curve) points.emplace_back(step, loss);
    const auto outcome = outcome_of(team.roster, run);
    const auto figure = [](const std::optional<double>& value, int decimals) {
      return value ? fmt::format("{:.{}f}", *value, decimals) : "none";
    };
    table.rows.push_back(
        {{fmt::format("{}, over {}", title_of(run.engine), title_of(run.backend)), data_text(outcome.data),
          std::to_string(run.progress.steps), figure(run.first_loss, 3) + " to " + figure(run.progress.loss, 3),
          outcome.accuracy ? percent_text(*outcome.accuracy) : "none", figure(outcome.images_per_second, 0),
          outcome.replicas_identical ? (*outcome.replicas_identical ? "identical" : "differ") : "unknown"},
         run.has_fault() ? Tone::bad : Tone::plain});
  }
  return {fmt::format("Training {}", model), {losses, table}};
}

}  // namespace

std::vector<Section> workload_sections(const RunFacts& facts, const Diagnosis& diagnosis) {
  std::vector<Section> sections;
  if (diagnosis.speed) sections.push_back(sweep_section(facts, *diagnosis.speed));
  if (auto devices = facts.smoke ? device_speeds(facts) : std::vector<DeviceSpeed>{}; !devices.empty())
    sections.push_back(compute_section(facts.roster, std::move(devices)));
  if (!diagnosis.support.empty()) sections.push_back(support_section(diagnosis.support));
  if (!facts.team().training.empty()) sections.push_back(training_section(facts.team()));
  return sections;
}

}  // namespace ddpdoctor
