
#include <sys/resource.h>
#include <sys/stat.h>

#include <fmt/format.h>

#include "probes/host/cgroups.h"
#include "probes/host/host.h"
#include "system/crypto.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

// The number that follows `key` on a line of the file, or with no key, the file's only one.
std::optional<Bytes> number_in(const std::string& path, std::string_view key = "") {
  for (const auto& line : split(read_file(path).value_or(""), '\n')) {
    const auto parts = words(line);
    if (parts.size() < (key.empty() ? 1 : 2) || (!key.empty() && parts[0] != key)) continue;
    const auto number = parse_integer(parts[key.empty() ? 0 : 1]);
    return number >= 0 ? std::optional(static_cast<Bytes>(*number)) : std::nullopt;
  }
  return std::nullopt;
}

std::optional<MemoryPool> cgroup_pool(const CgroupFolder& cgroup, const std::string& machine) {
  const auto& [folder, is_v2] = cgroup;
  std::optional<Bytes> limit;
  for (const auto& name : is_v2 ? Strings{"memory.max", "memory.high"} : Strings{"memory.limit_in_bytes"}) {
    if (const auto each = number_in(folder + name)) limit = std::min(limit.value_or(*each), *each);
  }
  struct stat status{};
  if (!limit || ::stat(folder.c_str(), &status) != 0) return std::nullopt;
  Bytes used = number_in(folder + (is_v2 ? "memory.current" : "memory.usage_in_bytes")).value_or(0);
  // Cached files make way for buffers.
  for (const std::string key : {"inactive_file", "active_file"})
    used -= std::min(used, number_in(folder + "memory.stat", is_v2 ? key : "total_" + key).value_or(0));
  return MemoryPool{fmt::format("{} {}", machine, status.st_ino), "its cgroup", *limit - std::min(*limit, used)};
}

}  // namespace

std::string machine_id(const std::string& root) {
  return sign("machine", read_file(root + "/proc/sys/kernel/random/boot_id").value_or(random_id())).substr(0, 16);
}

std::vector<MemoryPool> memory_pools(const std::string& root) {
  const auto machine = machine_id(root);
  std::vector<MemoryPool> pools;
  if (const auto kibibytes = number_in(root + "/proc/meminfo", "MemAvailable:"))
    pools.push_back({machine, "its machine", *kibibytes << 10U});
  for (const auto& cgroup : cgroup_folders("memory", root)) {
    if (const auto pool = cgroup_pool(cgroup, machine)) pools.push_back(*pool);
  }
  constexpr Bytes mapped_anyway = 256 << 20;  // libraries, stacks and malloc's arenas
  for (const auto& [resource, name] : {std::pair{RLIMIT_AS, "ulimit -v"}, {RLIMIT_DATA, "ulimit -d"}}) {
    if (rlimit limit{}; ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
      pools.push_back({"", name, limit.rlim_cur - std::min<Bytes>(limit.rlim_cur, mapped_anyway)});
    }
  }
  return pools;
}

}  // namespace ddpdoctor
