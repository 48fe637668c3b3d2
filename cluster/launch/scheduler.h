#pragma once

// What srun, mpirun and their like tell each process that they start.

#include "facts/launch/launch.h"
#include "facts/launch/task_launchers.h"

namespace ddpdoctor {

struct Placement {
  StartedBy started_by = StartedBy::user;
  TaskLauncher launcher;
  int rank = 0;
  std::optional<int> size;  // absent where the variables don't tell
  std::optional<int> local_rank;
  std::optional<int> local_size;
  std::string first_host;  // empty where the variables don't tell
  Port port = 0;           // the same for all ranks, and most likely another for each job
  std::string node_list;

  bool is_alone_on_node() const { return local_size == 1; }
  bool is_on_one_node() const { return size && local_size == size; }
};

// Nothing for a batch script, a shell or a single task, which are not one of several ranks.
std::optional<Placement> read_placement(const Environment& environment);

// One of ten thousand below the ephemeral range and PyTorch's own.
Port port_for_job(std::string_view id);

}  // namespace ddpdoctor
