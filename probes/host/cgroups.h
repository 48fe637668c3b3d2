#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ddpdoctor {

struct CgroupFolder {
  std::string path;  // ends in a slash
  bool is_v2 = false;
};

// This process's own cgroup for a controller, and each one above it. A container sees only its own end of the path, so
// some may not exist. `root` is for tests.
std::vector<CgroupFolder> cgroup_folders(const std::string& controller, const std::string& root = "");

// The tightest limit on CPU time, in CPUs.
std::optional<double> cpu_quota(const std::string& root = "");

}  // namespace ddpdoctor
