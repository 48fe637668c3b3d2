#pragma once

#include "facts/job/rehearsal.h"
#include "probes/job/job_command.h"
#include "system/process/child.h"

namespace ddpdoctor {

// A member's part in a rehearsal.
struct RehearsalPlan {
  std::string id;   // the same for all
  Changes changes;  // of variables, and of the launch's settings by their names
  Backend backend = Backend::gloo;
  Tensors tensors = Tensors::cpu;
  // Where no launcher starts the ranks.
  int first_rank = 0;
  int world_size = 1;
  std::vector<int> local_ranks;
  Duration limit{};
  DDPDOCTOR_FIELDS(id, changes, backend, tensors, first_rank, world_size, local_ranks, limit)
};

struct ProcessLine {
  Strings words;
  Changes variables;
};

// What stands in for the job's own.
struct StandIns {
  std::string folder;
  std::string script;
  std::string store_file;
  Port port = 0;  // a free one, where the user has chosen none
};

// The launcher, or without one, each rank.
std::vector<ProcessLine> rehearsal_lines(const JobCommand& command, const Launch& launch, const RehearsalPlan& plan,
                                         const StandIns& stand_ins);

// Runs those lines in a scratch folder. However it ends, and also when it is dropped, it leaves no process and no file.
class RehearsalRun {
 public:
  // `done` may destroy the run.
  RehearsalRun(EventLoop& loop, const JobCommand& command, const Launch& launch, const RehearsalPlan& plan,
               std::function<void(RehearsalPart)> done);

  // `done` then gets what it has seen so far.
  void stop() { child_.send(""); }

 private:
  void finish(RehearsalPart part);

  std::function<void(RehearsalPart)> done_;
  Timer deadline_;
  Child child_;
};

}  // namespace ddpdoctor
