#include "facts/smoke/smoke.h"

#include <fmt/format.h>

#include "system/text/phrases.h"

namespace ddpdoctor {

Strings settings_of(const Smoke& smoke) {
  Strings names;
  for (const auto stage : smoke.stages) names.emplace_back(name_of(stage));
  const auto rate = [](const std::optional<Rate>& least) { return least ? rate_text(*least) : "unset"; };
  return {"smoke",
          "--only " + join(names, ","),
          fmt::format("--budget {:g}", seconds(smoke.budget)),
          "--tolerance " + (smoke.tolerance ? fmt::format("{:g}", 100 * *smoke.tolerance) : "unset"),
          "--min-link " + rate(smoke.least_link),
          "--min-busbw " + rate(smoke.least_bus_bandwidth),
          fmt::format("--soak {:g}", seconds(smoke.soak)),
          fmt::format("--group-size {}", smoke.group_size)};
}

}  // namespace ddpdoctor
