#include "probes/inspect.h"

#include <sched.h>

#include "probes/gpu/inventory.h"
#include "probes/host/host.h"

namespace ddpdoctor {

Host inspect_host(const Environment& environment, Duration limit) {
  auto host = inspect_network(environment, limit);
  std::apply([&](auto&... part) { (inspect(part, environment, limit), ...); }, host.inspected_parts());
  host.gpus = gpu_count(host.cuda, environment);
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) host.cpus = CPU_COUNT(&allowed);
  return host;
}

}  // namespace ddpdoctor
