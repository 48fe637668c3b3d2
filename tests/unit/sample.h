#pragma once

#include <functional>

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

// A sound run with a smoke test in which each node met `rounds` partners, at the rates that `measure` gives.
using Measure = std::function<LinkResult(Position from, Position to, bool is_alone)>;
RunFacts smoke_run(int nodes, const Measure& measure, std::size_t rounds = SIZE_MAX);
// Adds the tests that the rules ask for, as a coordinator with time to spare would.
void retest(RunFacts& facts, const Measure& measure);
inline LinkResult at_megabits(double rate) { return {Rate::from_megabits(rate), 50us}; }

}  // namespace ddpdoctor
