#include "system/process/watchdog.h"

#include <condition_variable>
#include <mutex>

namespace ddpdoctor {

Watchdog::Watchdog(Duration limit, std::function<void()> on_stall)
    : thread_([this, limit, on_stall = std::move(on_stall)](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any alarm;
        while (!alarm.wait_for(lock, stop, limit, [&] { return stop.stop_requested(); })) {
          // A stop that comes just as the wait begins looks like a timeout.
          if (!stop.stop_requested() && !is_fed_.exchange(false)) return on_stall();
        }
      }) {}

}  // namespace ddpdoctor
