
#include "diagnosis/bench/rules.h"
#include "diagnosis/judge.h"

namespace ddpdoctor {

StageSummary bench_stage(const RunFacts& facts) {
  if (!facts.bench) return skipped(facts.departures.empty() ? why_no_sweep(facts) : "not reached");
  if (const auto stop = sweep_stop_text(facts); !stop.empty())
    return {!facts.bench->failures.empty(), "stopped at " + stop};
  const auto& rows = facts.bench->rows;
  const auto is_empty = [](const Row& row) {
    return row.step.count == 0 && row.step.operation.collective != Collective::barrier;
  };
  if (std::ranges::all_of(rows, is_empty)) return skipped("every size is too small to give each rank one element");
  const bool was_checked = facts.roster.front().launch.sweep->method.checks > 0 &&
                           std::ranges::any_of(rows, [](const Row& row) { return row.step.count > 0; });
  return {true, fmt::format("{} measured{}", count_of(rows.size(), "row"),
                            was_checked ? " and checked" : "; no values were checked")};
}

}  // namespace ddpdoctor
