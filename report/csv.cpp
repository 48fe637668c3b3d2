
#include <fmt/format.h>

#include "report/formats.h"
#include "report/terminal/bench_table.h"

namespace ddpdoctor {

std::string csv_report(const RunFacts& facts) {
  std::string text =
      "collective,size,count,type,redop,root,placement,time_us,algbw,busbw,wrong,p50_us,p99_us,slowest_rank\n";
  if (!facts.bench) return text;
  const int ranks = sweep_ranks(facts.roster);
  for (const auto& row : facts.bench->rows) {
    const auto& [step, operation] = std::tie(row.step, row.step.operation);
    const auto collective = operation.collective;
    const bool has_data = collective != Collective::barrier;
    for (const auto* half : {&row.out_of_place, &row.in_place}) {
      text += fmt::format("{},{},{},{},{},{},{},{:.3f},{},{},{},{:.3f},{:.3f},{}\n", name_of(collective),
                          step.size(ranks), step.count, has_data ? type_name(operation.type) : "",
                          reduces(collective) ? name_of(operation.op) : "",
                          has_root(collective) ? std::to_string(operation.root) : "",
                          half == &row.in_place ? "in_place" : "out_of_place", microseconds(half->time),
                          bandwidth_text(step.algorithm_bandwidth(ranks, half->time), 6),
                          bandwidth_text(step.bus_bandwidth(ranks, half->time), 6),
                          has_wrong_count(facts, row) ? std::to_string(half->wrong.count) : "", microseconds(half->p50),
                          microseconds(half->p99), half->slowest_rank);
    }
  }
  return text;
}

}  // namespace ddpdoctor
