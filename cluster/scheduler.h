#pragma once

// What srun and mpirun tell each process that they start.

#include "facts/launch.h"

namespace ddpdoctor {

struct Placement {
  Starter starter = Starter::user;
  std::string rank_variable;
  std::string size_variable;
  std::optional<int> local_rank;
  bool is_alone_on_node = false;
  bool is_on_one_node = false;
  std::string first_host;  // empty where the variables don't tell
  Port port = 0;           // the same for all ranks, and most likely another for each job
  std::string node_list;
};

// Nothing for a batch script, a shell or a single task, which are not one of several ranks.
std::optional<Placement> read_placement(const Environment& environment);

// One of ten thousand below the ephemeral range and PyTorch's own.
Port port_for_job(std::string_view id);

}  // namespace ddpdoctor
