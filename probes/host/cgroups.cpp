#include "probes/host/cgroups.h"

#include "system/containers.h"
#include "system/files.h"

namespace ddpdoctor {

std::vector<CgroupFolder> cgroup_folders(const std::string& controller, const std::string& root) {
  constexpr int deepest = 32;
  std::vector<CgroupFolder> folders;
  for (const auto& line : split(read_file(root + "/proc/self/cgroup").value_or(""), '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3 || !(parts[1].empty() || contains(split(parts[1], ','), controller))) continue;
    const bool is_v2 = parts[1].empty();
    const auto mount = root + "/sys/fs/cgroup" + (is_v2 ? "" : "/" + controller);
    auto path = line.substr(parts[0].size() + parts[1].size() + 2);
    if (path == "/") path.clear();
    for (int depth = 0; depth < deepest; ++depth, path.resize(std::min(path.rfind('/'), path.size()))) {
      folders.push_back({mount + path + "/", is_v2});
      if (path.empty()) break;
    }
  }
  return folders;
}

std::optional<double> cpu_quota(const std::string& root) {
  std::optional<double> tightest;
  for (const auto& folder : cgroup_folders("cpu", root)) {
    const auto text = [&](const char* name) { return read_file(folder.path + name).value_or(""); };
    const auto parts =
        words(folder.is_v2 ? text("cpu.max") : text("cpu.cfs_quota_us") + " " + text("cpu.cfs_period_us"));
    if (parts.size() != 2) continue;
    const auto quota = parse_integer(parts[0]).value_or(0);
    const auto period = parse_integer(parts[1]).value_or(0);
    if (quota <= 0 || period <= 0) continue;
    const double cpus = static_cast<double>(quota) / static_cast<double>(period);
    tightest = std::min(tightest.value_or(cpus), cpus);
  }
  return tightest;
}

}  // namespace ddpdoctor
