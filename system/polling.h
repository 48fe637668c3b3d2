// Waiting for hardware that has no descriptor to wait on.
#pragma once

#include <thread>

#include "system/units.h"

namespace ddpdoctor {

// Whether `done` held within `limit`. It spins at first, so that a short wait is timed exactly, and then naps.
template <class Done>
bool poll_until(const Done& done, Duration limit) {
  const auto start = Clock::now();
  while (!done()) {
    const auto waited = Clock::now() - start;
    if (waited > limit) return done();
    waited < 50ms ? std::this_thread::yield() : std::this_thread::sleep_for(200us);
  }
  return true;
}

}  // namespace ddpdoctor
