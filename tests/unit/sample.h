#pragma once

#include <functional>

#include "diagnosis/judge.h"

namespace ddpdoctor {

// The facts of a sound run on nodes n1, n2, ... at 10.0.0.1, 10.0.0.2, ..., one rank each.
RunFacts sound_run(int nodes);
IpAddress address(std::string_view text);
// Makes the paths that `fails` picks end as `result` says.
void fail_paths(RunFacts& facts, const PathResult& result, const std::function<bool(const Path&)>& fails);
// "error port-blocked n2; warning ...", or an empty string.
std::string verdicts(const RunFacts& facts);

}  // namespace ddpdoctor
