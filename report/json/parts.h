// Parts of the JSON report. It brings in JSON's header: include it from source files only.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "diagnosis/judge.h"
#include "facts/run.h"
#include "report/report.h"
#include "system/json.h"

namespace ddpdoctor {

// The diagnosis must have a fitness.
nlohmann::ordered_json smoke_json(const Report& report);

// The report's field `train`. Null where no run was started.
Json training_json(const RunFacts& facts);

}  // namespace ddpdoctor
