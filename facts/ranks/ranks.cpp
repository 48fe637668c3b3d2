#include "facts/ranks/ranks.h"

#include <algorithm>

#include "system/containers.h"

namespace ddpdoctor {

bool GroupRun::has_nvls(Nvls state) const { return std::ranges::count(routes, state, &RankRoutes::nvls) > 0; }

bool GroupRun::has_gpudirect() const {
  return std::ranges::any_of(routes,
                             [](const RankRoutes& own) { return std::ranges::any_of(own.nics, &NicUse::is_direct); });
}

void GroupRun::add(const GroupRun& more) {
  append(failures, more.failures);
  append(pids, more.pids);
  append(routes, more.routes);
  if (timed_bytes == 0 || more.bus_bandwidth < bus_bandwidth) bus_bandwidth = more.bus_bandwidth;
  timed_bytes = more.timed_bytes;
  if (more.cpu_demand) cpu_demand = cpu_demand.value_or(0) + *more.cpu_demand;
  for (const auto& name : more.transports) add_unique(transports, name);
  if (!more.gaps) return;
  if (!gaps) gaps.emplace();
  for (const auto& gap : *more.gaps) {
    const auto is_same = [&](const Gap& known) { return known.collective == gap.collective && known.type == gap.type; };
    if (std::ranges::none_of(*gaps, is_same)) gaps->push_back(gap);
  }
}

}  // namespace ddpdoctor
