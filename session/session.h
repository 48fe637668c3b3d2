#pragma once

#include <functional>

#include "facts/run.h"

namespace ddpdoctor {

struct CheckOptions {
  Host host;  // unabridged
  Launch launch;
  std::string token;
  Duration timeout{};
  Duration idle{};
  Duration spent{};    // of a smoke test's budget, on getting here
  int ssh_input = -1;  // a descriptor on which a starter shows that it is there
};

struct CheckObserver {
  // Now and then, while the group is incomplete.
  std::function<void(const Roster&, Duration waited)> on_waiting;
  // Now and then, during a test that can take seconds.
  std::function<void(std::string_view what)> on_testing;
  // What is known about those who have come, while others may still.
  std::function<void(const RunFacts&)> on_interim;
  // While a sweep runs: at its start, with each row, and now and then between them.
  std::function<void(const RunFacts&)> on_measuring;
  // Now and then, while it trains.
  std::function<void(const RunFacts&)> on_training;
  std::function<void(const RunFacts&, Position self)> on_final;
  // Twice a second, if it is set.
  std::function<void()> on_tick;
};

// Forms the group, examines it, runs its sweep, training or smoke test, and hands over the facts. It returns only when
// every member has had time to write its report, because launchers kill all ranks as soon as one exits with an error.
void run_check(const CheckOptions& options, const CheckObserver& observer);

}  // namespace ddpdoctor
