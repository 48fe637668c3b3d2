#pragma once

#include "facts/bench/bench.h"

namespace ddpdoctor {

// What this machine, each cgroup above this process and its own limits leave for buffers. `root` is for tests.
std::vector<MemoryPool> memory_pools(const std::string& root = "");

// Containers on one machine are different nodes that share its memory, and this.
std::string machine_id(const std::string& root = "");

}  // namespace ddpdoctor
