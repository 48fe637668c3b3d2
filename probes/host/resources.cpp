
#include <sched.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "facts/host/host.h"
#include "probes/host/cgroups.h"
#include "probes/host/host.h"
#include "probes/inspect.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

ProcessLimit limit_on(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(resource, &limit);
  const auto finite = [](rlim_t value) {
    return value == RLIM_INFINITY ? std::nullopt : std::optional<std::uint64_t>(value);
  };
  return {finite(limit.rlim_cur), finite(limit.rlim_max)};
}

std::optional<Bytes> shm_free() {
  struct statvfs room{};
  if (::access("/dev/shm", W_OK) != 0 || ::statvfs("/dev/shm", &room) != 0) return std::nullopt;
  constexpr Bytes unlimited = Bytes{1} << 50U;  // a tmpfs with size=0 states no blocks
  return room.f_blocks == 0 ? unlimited : Bytes{room.f_bavail} * room.f_frsize;
}

std::string cpu_mask() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return "";
  const std::string_view bytes(reinterpret_cast<const char*>(&allowed), sizeof allowed);
  return to_hex(bytes.substr(0, bytes.find_last_not_of('\0') + 1));
}

}  // namespace

// This process's limits, which are the job's until the session raises one.
template <>
void inspect(std::optional<Resources>& view, const Environment& /*environment*/, Duration /*limit*/) {
  Resources resources{.shm_free = shm_free(),
                      .memlock = limit_on(RLIMIT_MEMLOCK),
                      .open_files = limit_on(RLIMIT_NOFILE),
                      .cpu_mask = cpu_mask(),
                      .online_cpus = static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN)),
                      .cpu_quota = cpu_quota(),
                      .machine = machine_id()};
  const auto pools = memory_pools();
  const auto* machine = first_where(pools, [&](const MemoryPool& pool) { return pool.id == resources.machine; });
  for (const auto& pool : pools) {
    // A cgroup that leaves more than the machine has is no limit.
    if (pool.id.empty() || &pool == machine || (machine != nullptr && pool.free >= machine->free)) continue;
    if (resources.cgroup_memory && *resources.cgroup_memory <= pool.free) continue;
    resources.cgroup_memory = pool.free;
    resources.cgroup_id = pool.id;
  }
  view = resources;
}

}  // namespace ddpdoctor
