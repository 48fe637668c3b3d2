// It brings in JSON's header: include it from source files only.
#pragma once

#include "facts/run.h"
#include "system/json.h"

namespace ddpdoctor {

// The report's field `train`. Null where no run was started.
Json training_json(const RunFacts& facts);

}  // namespace ddpdoctor
