// One cause is one finding.
#pragma once

#include <functional>
#include <optional>

#include "diagnosis/finding.h"

namespace ddpdoctor {

// Adds a finding of one node, or its node, evidence and changes to an earlier one that says the same of others.
// A finding shows one summary, so only equal ones can be joined; what they say makes no difference.
void add_or_join(Findings& findings, Finding next);

// Runs a rule on each member, and gathers what it finds as that member's fault.
void add_for_each_member(Findings& findings, const Roster& roster,
                         const std::function<std::optional<Finding>(Position)>& rule);

// Joins findings of different stages that have the same cause.
Findings merged_by_cause(Findings findings);

}  // namespace ddpdoctor
