#include "probes/memory.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <fmt/format.h>

#include "system/containers.h"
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

struct CgroupFiles {
  std::string mount;
  Strings limits;
  std::string usage;
  std::string cache_prefix;
};

// A container sees only its own end of the path, so every folder up to the mount is tried.
void add_cgroups(const CgroupFiles& files, std::string path, const std::string& machine,
                 std::vector<MemoryPool>& pools) {
  constexpr int deepest = 32;
  for (int depth = 0; depth < deepest; ++depth, path.resize(std::min(path.rfind('/'), path.size()))) {
    const auto folder = files.mount + path + "/";
    std::optional<Bytes> limit;
    for (const auto& name : files.limits) {
      if (const auto each = number_in(folder + name)) limit = std::min(limit.value_or(*each), *each);
    }
    if (struct stat status{}; limit && ::stat(folder.c_str(), &status) == 0) {
      Bytes used = number_in(folder + files.usage).value_or(0);
      // Cached files make way for buffers.
      for (const auto* key : {"inactive_file", "active_file"})
        used -= std::min(used, number_in(folder + "memory.stat", files.cache_prefix + key).value_or(0));
      pools.push_back({fmt::format("{} {}", machine, status.st_ino), "its cgroup", *limit - std::min(*limit, used)});
    }
    if (path.empty()) return;
  }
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
  for (const auto& line : split(read_file(root + "/proc/self/cgroup").value_or(""), '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3) continue;
    auto path = line.substr(parts[0].size() + parts[1].size() + 2);
    if (path == "/") path.clear();
    if (parts[1].empty()) {
      add_cgroups({root + "/sys/fs/cgroup", {"memory.max", "memory.high"}, "memory.current", ""}, path, machine, pools);
    } else if (contains(split(parts[1], ','), "memory")) {
      add_cgroups({root + "/sys/fs/cgroup/memory", {"memory.limit_in_bytes"}, "memory.usage_in_bytes", "total_"}, path,
                  machine, pools);
    }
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
