
#include <fmt/format.h>

#include "report/terminal/sections.h"
#include "system/containers.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view verdict_columns = "{:<30} {:>9}  {:>12}  {:>14}  {:>12}  {:>13}  {}";

std::string known(const std::optional<Rate>& rate) { return rate ? rate_text(*rate) : "-"; }

void write_series(Page& page, const Speed& speed, const Series& series) {
  const auto name = operation_text(series.operation);
  if (series.operation.collective == Collective::barrier)
    return page.line(0, fmt::format("{} takes {}", name, latency_text(series.in_place.begin()->second)));
  const auto& fit = series.fit;
  page.line(0, fmt::format(
                   verdict_columns, name, bytes_text(series.largest_size), known(speed.link), known(speed.pair),
                   known(series.expected), rate_text(series.bus_bandwidth),
                   fit ? fmt::format("{} + size / {:.3g} GB/s", latency_text(fit->latency), fit->bandwidth.gigabytes())
                       : "-"));
}

// One verdict for each collective: that of its slowest series.
void write_verdicts(Page& page, const Speed& speed) {
  std::map<Collective, const Series*> slowest;
  for (const auto& series : speed.series) {
    auto& known_slowest = slowest[series.operation.collective];
    if (known_slowest == nullptr || series.bus_bandwidth < known_slowest->bus_bandwidth) known_slowest = &series;
  }
  std::vector<std::pair<std::string, Strings>> verdicts;
  for (const auto& [collective, series] : slowest) {
    if (series->verdict.empty()) continue;
    auto* same = first_where(verdicts, [text = series->verdict](const auto& verdict) { return verdict.first == text; });
    (same != nullptr ? *same : verdicts.emplace_back(series->verdict, Strings{}))
        .second.emplace_back(name_of(collective));
  }
  for (const auto& [text, names] : verdicts)
    page.paragraph(0, text, slowest.size() == 1 ? "" : list_of(names, 3) + ": ");
}

}  // namespace

void write_speed(Page& page, const Speed& speed) {
  page.line(0, fmt::format(verdict_columns, "Verdict", "at size", "link speed", "point-to-point", "expected",
                           "bus bandwidth", "fitted time"));
  for (const auto& series : speed.series) write_series(page, speed, series);
  page.blank();
  if (!speed.verdict.empty()) page.paragraph(0, speed.verdict);
  write_verdicts(page, speed);
  if (const auto& gradient = speed.gradient) {
    page.paragraph(
        0, fmt::format("A training step's allreduce of {} takes about {} in DDP's buckets of 25 MiB, before any "
                       "overlap with the backward pass.{}",
                       bytes_text(gradient->bytes), latency_text(gradient->time),
                       gradient->is_extrapolated ? " No size near a bucket's was measured, so this is rough." : ""));
  }
}

}  // namespace ddpdoctor
