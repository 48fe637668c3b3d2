// Launchers that start every task themselves, and the variables by which each tells a task its place.
#pragma once

#include <span>
#include <string_view>

namespace ddpdoctor {

// A variable's name is empty where the launcher has none.
struct TaskLauncher {
  std::string_view name;
  std::string_view command;
  std::string_view rank;
  std::string_view size;
  std::string_view local_rank;
  std::string_view local_size;
  std::string_view job;   // those that together tell this job from others
  std::string_view mark;  // one more that must be set, where others have `rank` too
};

constexpr std::string_view open_mpi_name = "Open MPI";
constexpr std::string_view slurm_name = "Slurm";

// Innermost first: inside an allocation, Slurm's variables describe MPI's daemons. The bare protocols, which the others
// speak too, come last.
std::span<const TaskLauncher> task_launchers();

// Null for a name that none has.
const TaskLauncher* task_launcher_named(std::string_view name);

}  // namespace ddpdoctor
