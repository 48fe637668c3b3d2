// What a back end or PyTorch said under the doctor's own tests, read by the table of `explain`.
#include "diagnosis/ranks/rules.h"
#include "diagnosis/wordings/matcher.h"

namespace ddpdoctor {
namespace {

using enum Code;

std::optional<LogMatch> cause_in(const std::string& message) {
  static LogMatcher matcher;
  // The doctor starts its ranks itself, and they all run the same code.
  const auto is_cause = [](const LogMatch& each) {
    return each.rule->role == Role::cause && !is_one_of(each.rule->code, {launch_variable_missing, invalid_init_method,
                                                                          port_in_use, collective_mismatch});
  };
  const auto matches = matcher.matches_in(join(words(message), " "));
  const auto* cause = first_where(matches, is_cause);
  return cause != nullptr ? std::optional(*cause) : std::nullopt;
}

Finding finding_of(const LogMatch& cause) {
  const auto& rule = *cause.rule;
  return {.code = rule.code,
          .summary = filled_in(rule.meaning, cause.values),
          .fix = {.text = filled_in(rule.fix, cause.values)},
          .symptom = ""};
}

}  // namespace

std::optional<Finding> known_cause(const std::string& message) {
  const auto cause = cause_in(message);
  return cause ? std::optional(finding_of(*cause)) : std::nullopt;
}

std::optional<Finding> known_cause(const Roster& roster, const std::vector<RankFailure>& failures) {
  std::optional<Finding> found;
  for (const auto& failure : failures) {
    const auto cause = cause_in(failure.message);
    if (!cause || (found && found->code != cause->rule->code)) continue;
    if (!found) found = finding_of(*cause);
    if (cause->rule->blames_speaker) add_unique(found->nodes, roster.at(failure.member).node);
    found->evidence.push_back(failure_text(roster, failure));
  }
  return found;
}

bool is_past_workarounds(const GroupRun& run) {
  return std::ranges::any_of(run.failures, [](const RankFailure& failure) {
    const auto cause = cause_in(failure.message);
    return cause && is_one_of(cause->rule->code, {gpu_driver, nccl_version, gpu_assignment, gpu_out_of_memory});
  });
}

}  // namespace ddpdoctor
