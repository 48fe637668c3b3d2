// --ignore: findings that the user has accepted stay in the report, as notes.
#pragma once

#include "diagnosis/judge.h"

namespace ddpdoctor {

// Those that every member was told to ignore, so that no peer can turn another's failure into a pass.
Strings codes_ignored_by_all(const Roster& roster);

// Before stages and the verdict are drawn from them. It leaves the gravest first.
void ignore(Findings& findings, const Strings& codes);

// For a verdict that has been reached. Its rules stopped at an error, so without that error it is incomplete.
void ignore(Diagnosis& diagnosis, const Strings& codes);

bool is_ignored_error(const Finding& finding);

}  // namespace ddpdoctor
