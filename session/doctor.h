#pragma once

#include "agent/agent.h"
#include "cluster/ssh/heartbeat.h"
#include "session/session.h"
#include "system/keyboard.h"

namespace ddpdoctor {

constexpr Duration time_to_write_reports = 2s;

// One process's part in a session, whichever role it has: its connections, and what may end its wait or its run.
class Doctor {
 public:
  Doctor(const SessionOptions& options, const Affiliation& affiliation, const Observer& own_observer);

  // To leave is the way to have all that it took part in thrown away.
  void heed_shortage();

  const Observer& observer;
  Timing timing;
  EventLoop loop;
  Agent agent;
  Group group;
  bool waiting = true;
  bool stop_waiting = false;
  std::optional<Leaving> interrupted;

 private:
  void interrupt(Leaving how);
  void end_the_wait();
  void tick();

  Instant start_ = Clock::now();
  EnterKey keyboard_;
  Timer ticker_;
  std::optional<SshHeartbeat> heartbeat_;
};

// Whether more arrivals are not to be expected, although the numbers don't add up.
bool is_as_complete_as_it_gets(const Roster& roster);

// One turn in each role. False where the group has changed, and it must start again.
bool coordinate(Doctor& doctor, const SessionOptions& options, const std::function<void(const Lead&)>& work);
bool follow(Doctor& doctor);

}  // namespace ddpdoctor
