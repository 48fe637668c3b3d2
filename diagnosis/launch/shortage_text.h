#pragma once

#include <string_view>

#include "system/process/shortage.h"

namespace ddpdoctor {

// Completes "The doctor ...".
constexpr std::string_view shortage_text(Shortage kind) {
  return kind == Shortage::files ? "ran out of open files" : "could not start a process or a thread";
}

constexpr std::string_view shortage_advice(Shortage kind) {
  return kind == Shortage::files
             ? "Raise the hard limit on open files (ulimit -Hn), which a job would hit too."
             : "Raise the limit on processes (ulimit -u, or the cgroup's pids.max), or free some memory.";
}

}  // namespace ddpdoctor
