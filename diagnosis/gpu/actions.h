// What to do about a sick GPU, and what the driver's Xid numbers call for. `check`, `smoke` and `explain` share them.
#pragma once

#include <span>
#include <string_view>

#include "diagnosis/finding.h"

namespace ddpdoctor {

enum class Action : std::uint8_t { reset_later, restart_job, reset, reboot, reseat, replace, follow_driver };

std::string_view advice_for(Action action);

// After NVIDIA's catalogue. Those that are not listed are mostly a program's own fault, or follow from another.
struct XidKind {
  std::string_view numbers;  // "48|64"
  std::string_view meaning;
  Action action;
  Severity for_the_node = Severity::error;
  bool ends_the_job = true;
  std::string_view only_with;  // words that its line in the log must have; NVML gives only the number
};

std::span<const XidKind> xid_kinds();
// By its number alone; null where it says nothing against the GPU.
const XidKind* kind_of_xid(int number);

}  // namespace ddpdoctor
