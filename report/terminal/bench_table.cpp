#include "report/terminal/bench_table.h"

#include <array>
#include <cmath>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "facts/launch/job.h"
#include "predict/workarounds.h"
#include "report/terminal/page.h"
#include "report/terminal/sections.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

// It sheds decimals to fit its column.
std::string time_text(Latency time) {
  const double length = microseconds(time);
  return fmt::format("{:.{}f}", length, length < 9999.995 ? 2 : length < 99999.95 ? 1 : 0);
}

std::string key_columns(const Step& step, int ranks) {
  const auto& operation = step.operation;
  const auto collective = operation.collective;
  // nccl-tests shows an operation for sendrecv too.
  return fmt::format("{:>10}  {:>12}  {:>8}  {:>6}  {:>6}", step.size(ranks), step.count,
                     collective == Collective::barrier ? "none" : type_name(operation.type),
                     reduces(collective) || collective == Collective::sendrecv ? name_of(operation.op) : "none",
                     has_root(collective) ? operation.root : -1);
}

std::string title_line(const std::array<std::string_view, 5>& key, const std::array<std::string_view, 4>& half) {
  return fmt::format("# {0:>10}  {1:>12}  {2:>8}  {3:>6}  {4:>6}{5}{5}\n", key[0], key[1], key[2], key[3], key[4],
                     fmt::format("  {:>7}  {:>9}  {:>9}  {:>6}", half[0], half[1], half[2], half[3]));
}

std::string placements_line() { return fmt::format("# {:50}  {:^37}  {:>22}\n", "", "out-of-place", "in-place"); }

std::string library_text(const RunFacts& facts, Collective collective) {
  const auto& bench = *facts.bench;
  const auto& sweep = *facts.roster.front().launch.sweep;
  if (bench.backend == Backend::nccl) {
    return printable(fmt::format("NCCL {}{}", NcclVersion{facts.exam.nccl.front().version}.text(),
                                 bench.transports.empty() ? "" : " via " + list_of(bench.transports)));
  }
  return fmt::format(
      "Gloo over {}{}{}", sweep.transport == Transport::tcp ? "TCP" : "ibverbs",
      bench.tensors == Tensors::cuda ? " through pinned memory" : "",
      collective == Collective::allreduce ? fmt::format(", {} algorithm", name_of(sweep.method.algorithm)) : "");
}

std::string rank_lines(const RunFacts& facts) {
  const auto& roster = facts.roster;
  const auto members = members_by_rank(roster);
  const auto first = first_ranks(roster);
  const auto ordinals = gpu_ordinals(roster);
  const auto rails = chosen_rails(roster, facts.exam.nccl);
  std::string text;
  for (std::size_t rank = 0; rank < members.size(); ++rank) {
    const auto i = members[rank];
    const auto& host = roster[i].host;
    const auto ordinal = static_cast<std::size_t>(ordinals[i][rank - static_cast<std::size_t>(first[i])]);
    // nccl-tests leaves out the bus id's function.
    const auto device =
        facts.bench->tensors == Tensors::cuda && ordinal < host.cuda.gpus.size()
            ? fmt::format("{:2} [{}] {}", ordinal, split(host.cuda.gpus[ordinal].bus_id + ".", '.').front(),
                          host.cuda.gpus[ordinal].name)
            : fmt::format("{:2} [0000:00:00] cpu", 0);
    const auto& pids = facts.bench->pids;
    const auto& [interface, address] = sweep_addresses(facts)->plan[i].front();
    const auto way = roster[i].launch.sweep->transport == Transport::ibverbs && !rails[i].empty()
                         ? host.rdma.ports[rails[i].front().port].name()
                         : fmt::format("{} {}", interface, address.text());
    text += printable(fmt::format("#  Rank {:2} Group {:2} Pid {:6} on {:>10} device {}, {}", rank,
                                  roster.front().launch.sweep->split.colour_of(static_cast<int>(rank)),
                                  rank < pids.size() ? pids[rank] : 0, roster[i].node, device, way)) +
            "\n";
  }
  return text;
}

std::string head(const RunFacts& facts, Collective collective) {
  const auto& roster = facts.roster;
  const auto& sweep = *roster.front().launch.sweep;
  const auto& method = sweep.method;
  auto text = fmt::format(
      "# nccl-tests version ddpdoctor-" DDPDOCTOR_VERSION
      " nccl-library={}\n"
      "# Collective test starting: {}_perf\n"
      "# nThread 1 nGpus {} minBytes {} maxBytes {} step: {} warmup iters: {} iters: {} agg iters: {} validation: {} "
      "graph: {} unalign: 0\n"
      "# ddpdoctor " DDPDOCTOR_VERSION ", {}\n#\n# Using devices\n",
      facts.bench->backend == Backend::nccl ? facts.exam.nccl.front().version : 0, nccl_tests_name(collective),
      roster.front().launch.local_ranks, sweep.min_bytes, sweep.max_bytes,
      sweep.step_factor > 1 ? fmt::format("{}(factor)", sweep.step_factor) : fmt::format("{}(bytes)", sweep.step_bytes),
      method.warmups, method.iterations, method.grouped, method.checks, method.graph_launches,
      library_text(facts, collective));
  text += rank_lines(facts);
  if (const auto& memory = facts.bench->memory; memory && memory->largest_size < sweep.max_bytes) {
    text += fmt::format("#\n# Reducing maxBytes to {} due to memory limitation on {}\n", memory->largest_size,
                        printable(roster[memory->member].node));
  }
  return text + "#\n" + placements_line() +
         title_line({"size", "count", "type", "redop", "root"}, {"time", "algbw", "busbw", "#wrong"}) +
         title_line({"(B)", "(elements)"}, {"(us)", "(GB/s)", "(GB/s)"});
}

std::string row_lines(const Row& row, int ranks, bool checked) {
  auto text = fmt::format("{:>52}", key_columns(row.step, ranks));
  std::string wrongs;
  for (const auto* half : {&row.out_of_place, &row.in_place}) {
    text += fmt::format("  {:>7}  {:>9}  {:>9}  {:>6}", time_text(half->time),
                        bandwidth_text(row.step.algorithm_bandwidth(ranks, half->time)),
                        bandwidth_text(row.step.bus_bandwidth(ranks, half->time)),
                        checked ? std::to_string(half->wrong.count) : "N/A");
    if (const auto& wrong = half->wrong.first) {
      wrongs += fmt::format("# Wrong value {}: element {} on rank {} is {}, not {}\n",
                            half == &row.in_place ? "in place" : "out of place", wrong->element, wrong->rank,
                            printable(wrong->found), printable(wrong->expected));
    }
  }
  return text + "\n" + wrongs;
}

std::string spread(std::span<const Row> rows, int ranks) {
  // Parsers take the rows from after the last "out-of-place", so that word must not come again.
  auto text = fmt::format(
      "# Single iterations, each timed at its slowest rank, and the rank that took longest overall\n# {:50}  {:^37}  "
      "{:>22}\n",
      "", "out of place", "in place");
  constexpr std::string_view half_format = "  {:>10}  {:>10}  {:>13}";
  const auto titles = fmt::format(half_format, "p50 (us)", "p99 (us)", "slowest rank");
  text += fmt::format("# {:50}{}{}\n", "", titles, titles);
  for (const auto& row : rows) {
    text += "# " + key_columns(row.step, ranks);
    for (const auto* half : {&row.out_of_place, &row.in_place})
      text += fmt::format(half_format, time_text(half->p50), time_text(half->p99), half->slowest_rank);
    text += "\n";
  }
  return text;
}

}  // namespace

std::string BenchTable::advance(const RunFacts& facts) {
  if (steps_.empty()) steps_ = planned_steps(facts.roster, *facts.bench);
  const auto& rows = facts.bench->rows;
  const int ranks = sweep_ranks(facts.roster);
  std::string text;
  for (; printed_ < std::min(rows.size(), steps_.size()); ++printed_) {
    const auto collective = rows[printed_].step.operation.collective;
    if (!open_since_) text += head(facts, collective);
    open_since_ = open_since_.value_or(printed_);
    text += row_lines(rows[printed_], ranks, has_wrong_count(facts, rows[printed_]));
    if (printed_ + 1 == steps_.size() || steps_[printed_ + 1].operation.collective != collective)
      text += close_table(facts, printed_ + 1);
  }
  return text;
}

std::string BenchTable::close_table(const RunFacts& facts, std::size_t end) {
  const auto first = *std::exchange(open_since_, std::nullopt);
  const auto rows = std::span(facts.bench->rows).subspan(first, end - first);
  const int ranks = sweep_ranks(facts.roster);
  int failed_checks = 0;
  double total = 0;
  for (const auto& row : rows) {
    for (const auto* half : {&row.out_of_place, &row.in_place}) {
      failed_checks += half->wrong.count > 0 ? 1 : 0;
      total += row.step.bus_bandwidth(ranks, half->time).bytes_per_second;
    }
  }
  const Rate average{total / static_cast<double>(2 * rows.size())};
  return fmt::format(
      "# Out of bounds values : {} {}\n# Avg bus bandwidth    : {}\n#\n{}#\n# Collective test concluded: {}_perf\n#\n",
      failed_checks, failed_checks > 0 ? "FAILED" : "OK", bandwidth_text(average, 6), spread(rows, ranks),
      nccl_tests_name(rows.front().step.operation.collective));
}

std::string BenchTable::finish(const RunFacts& facts, const Diagnosis& diagnosis) {
  auto text = advance(facts);
  // A sweep that broke off gets no footer, or a scraper would take the mean of its small sizes for the result.
  const bool was_endless = facts.roster.front().launch.sweep->cycles == 0 && facts.bench->failures.empty();
  if (was_endless && open_since_) text += close_table(facts, printed_);
  if (printed_ < steps_.size()) text += "# The sweep " + printable(diagnosis.stages.back().detail) + "\n#\n";
  constexpr std::size_t width = 118;
  Page page(false, width);
  if (diagnosis.speed) write_speed(page, *diagnosis.speed);
  for (const auto& note : diagnosis.notes) page.paragraph(0, note + ".");
  page.paragraph(0, diagnosis.summary, fmt::format("{}: ", name_of(diagnosis.verdict)));
  auto lines = split(page.text(), '\n');
  lines.pop_back();
  for (const auto& line : lines) text += line.empty() ? "#\n" : "# " + line + "\n";
  return text;
}

std::string BenchTable::progress(const RunFacts& facts) const {
  if (printed_ >= steps_.size()) return "";
  const auto& step = steps_[printed_];
  return fmt::format("Row {} of {}: {}, {}", printed_ + 1, steps_.size(), operation_text(step.operation),
                     bytes_text(step.size(sweep_ranks(facts.roster))));
}

std::string bandwidth_text(Rate rate, int digits) {
  const double figure = rate.gigabytes();
  const int decimals = figure > 0 ? digits - 1 - static_cast<int>(std::floor(std::log10(figure))) : 0;
  return fmt::format("{:.{}f}", figure, std::max(decimals, 2));
}

}  // namespace ddpdoctor
