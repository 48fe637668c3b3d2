// The processes that `ps` saw, by job, and what each is doing.
#pragma once

#include "diagnosis/judge.h"
#include "facts/run.h"

namespace ddpdoctor {

// active: it gets on, though with little CPU. sleeping: on a timer of its own. waiting: for someone else.
DDPDOCTOR_ENUM(Activity, stopped, blocked, busy, active, sleeping, waiting)

struct RunningProcess : JobProcess {
  std::string node;
  Activity activity = Activity::waiting;

  // "rank 3 (pid 1234 on n1)".
  std::string title() const;
  // The innermost frame of the user's own code, or failing that, of any.
  const CodePlace* place() const;
};

struct RunningJob {
  std::vector<RunningProcess> ranks;      // by rank
  std::vector<RunningProcess> launchers;  // those with no workers; they are a job by themselves

  const RunningProcess& first() const { return ranks.empty() ? launchers.front() : ranks.front(); }
};

// Orphans are jobs of their own.
std::vector<RunningJob> running_jobs(const RunFacts& facts);

// For the facts of `ps`.
Diagnosis judge_processes(const RunFacts& facts);

}  // namespace ddpdoctor
