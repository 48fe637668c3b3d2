#include "facts/smoke/smoke.h"

#include <fmt/format.h>

namespace ddpdoctor {

Strings settings_of(const Smoke& smoke) {
  Strings names;
  for (const auto stage : smoke.stages) names.emplace_back(name_of(stage));
  return {"smoke", "--only " + join(names, ","), fmt::format("--budget {:g}", seconds(smoke.budget))};
}

}  // namespace ddpdoctor
