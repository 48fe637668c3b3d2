#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "system/units.h"

namespace ddpdoctor {

// For blocking calls that have no deadline, in a process that never forks. It calls `on_stall` on a thread of its own.
class Watchdog {
 public:
  Watchdog(Duration limit, std::function<void()> on_stall);

  void feed() { is_fed_ = true; }

 private:
  std::atomic<bool> is_fed_ = false;
  std::jthread thread_;
};

}  // namespace ddpdoctor
