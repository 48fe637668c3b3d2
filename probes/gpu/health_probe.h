#pragma once

#include "facts/gpu/health.h"
#include "system/process/child.h"

namespace ddpdoctor {

// Asks NVML in a child that stays, so that it hears of the Xids between two readings. It also keeps the GPUs started,
// which without persistence mode each test would pay for anew, and lose the counters by.
class HealthProbe {
 public:
  using Done = std::function<void(HealthView)>;

  HealthProbe(EventLoop& loop, const Strings& bus_ids, bool reads_counters);

  // `done` takes the place of one that is still waiting.
  void read(Duration limit, Done done);

 private:
  void answer(HealthView view);
  void give_up(std::string why);

  Timer deadline_;
  std::unique_ptr<Child> child_;
  HealthView at_its_end_;
  Done done_;
};

}  // namespace ddpdoctor
