#include "commands/smoke/smoke_flags.h"

#include <functional>

#include <fmt/format.h>

#include "cli/values.h"
#include "facts/limits.h"
#include "report/saved/baseline.h"
#include "system/text/saved_text.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

// Whether each stage is named.
std::function<bool(SmokeStage)> stages_in(const JobFlags& flags, const std::string& flag) {
  Strings known;
  for (const auto stage : all_values<SmokeStage>()) known.emplace_back(name_of(stage));
  Strings named;
  for (const auto& word : split(flags.at(flag), ',')) {
    const auto& name = named.emplace_back(lower_case(trim(word)));
    if (contains(known, name)) continue;
    const auto meant = closest_spelling(name, known);
    refuse(flag, word, meant ? fmt::format("did you mean {}?", *meant) : "expected some of " + join(known, ","));
  }
  return [named](SmokeStage stage) { return contains(named, name_of(stage)); };
}

}  // namespace

Smoke read_smoke(const JobFlags& flags) {
  Smoke smoke;
  if (flags.contains("--budget")) smoke.budget = parse_seconds("--budget", flags.at("--budget"), limits::least_budget);
  if (flags.contains("--only")) std::erase_if(smoke.stages, std::not_fn(stages_in(flags, "--only")));
  if (flags.contains("--skip")) std::erase_if(smoke.stages, stages_in(flags, "--skip"));
  if (smoke.stages.empty()) throw UsageError("--skip leaves no stage to run");
  return smoke;
}

std::optional<Figures> read_baseline(const Arguments& arguments) {
  if (!arguments.baseline_file) return std::nullopt;
  const auto& path = *arguments.baseline_file;
  try {
    return baseline_in(read_saved_text("--baseline", path, largest_report, Clock::now() + arguments.timeout));
  } catch (const UnusableReport& error) {
    refuse("--baseline", path, error.what());
  }
}

}  // namespace ddpdoctor
