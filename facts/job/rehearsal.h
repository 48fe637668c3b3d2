// What came of starting the real launcher with a script of the doctor's.
#pragma once

#include "facts/torch/support.h"
#include "system/environment.h"
#include "system/units.h"

namespace ddpdoctor {

// How far a member's slowest rank got. declined: nothing was started.
DDPDOCTOR_ENUM(RehearsalStep, declined, launching, importing, joining, reducing, passed)

// stopped: by the coordinator, since another member had failed.
DDPDOCTOR_ENUM(RehearsalEnd, finished, failed, timed_out, stopped)

struct RehearsalPart {
  RehearsalStep step = RehearsalStep::declined;
  RehearsalEnd end = RehearsalEnd::failed;
  std::string exit;    // completes "it ..."; where it was declined, the reason
  int ranks = 0;       // that passed
  int world_size = 0;  // as they saw it
  std::string log;     // its end, unless it passed
  DDPDOCTOR_FIELDS(step, end, exit, ranks, world_size, log NOT_STORED)

  bool has_passed() const { return step == RehearsalStep::passed && end == RehearsalEnd::finished; }
};

struct Rehearsal {
  std::vector<RehearsalPart> parts;  // by member
  std::vector<Changes> fixes;        // by member: the flags and variables that were changed
  Backend backend = Backend::gloo;
  Duration took{};
  DDPDOCTOR_FIELDS(parts, fixes, backend, took)

  int ranks() const;
  // Whether all ranks passed, as one group.
  bool has_passed() const;
};

}  // namespace ddpdoctor
