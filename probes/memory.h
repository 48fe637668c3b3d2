#pragma once

#include "facts/bench.h"

namespace ddpdoctor {

// What this machine, each cgroup above this process and its own limits leave for buffers. `root` is for tests.
std::vector<MemoryPool> memory_pools(const std::string& root = "");

}  // namespace ddpdoctor
