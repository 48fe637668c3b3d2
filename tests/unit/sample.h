#pragma once

#include <functional>

#include "diagnosis/blame.h"
#include "report/report.h"

namespace ddpdoctor {

// The facts of a sound run on nodes n1, n2, ... at 10.0.0.1, 10.0.0.2, ..., one rank each.
RunFacts sound_run(int nodes);
// Judged, as its command would report it.
Report report_of(const RunFacts& facts);
IpAddress address(std::string_view text);
// Makes the paths that `fails` picks end as `result` says.
void fail_paths(RunFacts& facts, const PathResult& result, const std::function<bool(const Path&)>& fails);
// "error port-blocked n2; warning ...", or an empty string.
std::string verdicts(const RunFacts& facts);

using Measure = std::function<LinkResult(Position from, Position to, bool is_alone)>;

// What tests that run at the same time get.
struct Wiring {
  Wiring() = default;
  // Where they don't affect each other.
  explicit Wiring(const Measure& measure);

  std::function<std::vector<LinkResult>(const std::vector<Edge>& edges, bool is_alone)> run;
};

// A sound run with a smoke test in which each node met `rounds` partners.
RunFacts smoke_run(int nodes, const Wiring& network, std::size_t rounds = SIZE_MAX);
// Adds the tests that the rules ask for, in at most so many rounds, and returns their number.
int retest(RunFacts& facts, const Wiring& network, std::optional<int> most_rounds = std::nullopt);
inline RunFacts smoke_run(int nodes, const Measure& measure, std::size_t rounds = SIZE_MAX) {
  return smoke_run(nodes, Wiring(measure), rounds);
}
inline int retest(RunFacts& facts, const Measure& measure) { return retest(facts, Wiring(measure)); }
inline LinkResult at_megabits(double rate) { return {Rate::from_megabits(rate), 50us}; }

}  // namespace ddpdoctor
