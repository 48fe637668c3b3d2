#pragma once

#include <functional>

#include "facts/run.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

struct SessionOptions {
  Host host;  // unabridged
  Launch launch;
  JobCommand command;
  std::string token;
  Duration timeout{};
  Duration idle{};
  bool examines = true;  // the network and the libraries, while the group forms
  Duration spent{};      // by the starter, on getting here
  int ssh_input = -1;    // a descriptor on which a starter shows that it is there
};

struct Observer {
  // Now and then, while the group is incomplete.
  std::function<void(const Roster&, Duration waited)> on_waiting;
  // Now and then, during a test that can take seconds.
  std::function<void(std::string_view what)> on_testing;
  // What is known about those who have come, while others may still.
  std::function<void(const RunFacts&)> on_interim;
  // While a sweep or training runs: at its start, with each result, and now and then between them.
  std::function<void(const RunFacts&)> on_progress;
  std::function<void(const RunFacts&, Position self)> on_final;
  // Twice a second, if it is set.
  std::function<void()> on_tick;
};

// The coordinator's hold on a group that has formed and been examined, for a command to work with.
struct Lead {
  Inquiry& inquiry;
  RunFacts& facts;
  Coordinator& coordinator;
  const Observer& observer;
  Instant start;  // the last arrival, less the time that the starter took

  // Gives all members the facts so far, so that each has them whoever fails.
  void share() const;
  // Trains with each engine that was asked for and can run.
  void train() const;
};

// Forms the group, has the coordinator do `work`, and hands over the facts. It returns only when every member has had
// time to write its report, because launchers kill all ranks as soon as one exits with an error.
void run_session(const SessionOptions& options, const Observer& observer, const std::function<void(const Lead&)>& work);

}  // namespace ddpdoctor
