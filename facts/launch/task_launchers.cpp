#include "facts/launch/task_launchers.h"

#include <array>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

constexpr auto known_task_launchers = std::to_array<TaskLauncher>({
    {open_mpi_name, "mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE"},
    {"MPICH", "mpiexec", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "SLURM_JOB_ID",
     "MPI_LOCALRANKID"},
    {"MPICH with a PMI port", "mpiexec", "PMI_ID", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "SLURM_JOB_ID",
     "MPI_LOCALRANKID"},
    {"MVAPICH", "mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK",
     "MV2_COMM_WORLD_LOCAL_SIZE", "MPIRUN_ID"},
    {"Cray PALS", "mpiexec", "PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", "PALS_APID"},
    {"Cray ALPS", "aprun", "ALPS_APP_PE", "PMI_SIZE", "", "", "ALPS_APP_ID"},
    {"IBM JSM", "jsrun", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_RANK",
     "JSM_NAMESPACE_LOCAL_SIZE", "PMIX_NAMESPACE"},
    {"Flux", "flux run", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID", "", "FLUX_JOB_ID"},
    {slurm_name, "srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "", "SLURM_JOB_ID SLURM_STEP_ID"},
    {"PMI", "mpiexec", "PMI_RANK", "PMI_SIZE", "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE", "PMI_JOBID"},
    {"PMIx", "mpiexec", "PMIX_RANK", "", "", "", "PMIX_NAMESPACE"},
});

}  // namespace

std::span<const TaskLauncher> task_launchers() { return known_task_launchers; }

const TaskLauncher* task_launcher_named(std::string_view name) {
  return first_where(known_task_launchers, [&](const TaskLauncher& each) { return each.name == name; });
}

}  // namespace ddpdoctor
