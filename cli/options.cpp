#include "cli/options.h"

#include <unistd.h>

#include "cli/launcher_as_script.h"
#include "diagnosis/train/rules.h"
#include "facts/launch/job.h"
#include "probes/host/installation.h"
#include "probes/launch/launcher_query.h"
#include "probes/train/inputs.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

void complete_placement(Placement& placement, const Environment& environment, const Host& host, Instant deadline) {
  if (placement.started_by == StartedBy::slurm) {
    placement.first_host = address_of_slurm_node(placement.first_host, deadline);
    return;
  }
  if (!environment.contains("PMIX_RANK")) return;
  const auto job = ask_pmix(deadline);
  if (!placement.size) placement.size = job.size;
  if (!placement.local_size) placement.local_size = job.local_size;
  if (!job.first_host.empty()) placement.first_host = job.first_host;
  // Rank 0 knows where it is, and the others may have got an answer.
  if (placement.first_host.empty() && placement.rank == 0) {
    const auto name = value_of(environment, "PMIX_HOSTNAME");
    placement.first_host = name.empty() ? host.hostname : name;
  }
}

}  // namespace

Launch launch_from(const Arguments& arguments, const Environment& environment, const Host& host,
                   const AskLauncher& ask_launcher) {
  auto flags = arguments.job_flags;
  flags.insert(arguments.other_flags.begin(), arguments.other_flags.end());
  auto launch = read_launch(flags, environment, host, ask_launcher,
                            arguments.command->name == "check" ? Subject::launch : Subject::nodes, arguments.style);
  note_doubtful_script(arguments, environment, launch);
  launch.command = arguments.command->name;
  launch.ignored = arguments.ignored;
  launch.ignored_codes = arguments.ignored_codes;
  return launch;
}

Instant deadline_to_join(const Arguments& arguments) { return Clock::now() + arguments.timeout * 5 / 6; }

Environment own_variables(Environment environment) {
  if (::isatty(STDIN_FILENO) == 0) environment.erase("SLURM_PTY_PORT");
  return environment;
}

SessionOptions options_from(const Arguments& arguments, const Environment& environment, Instant deadline,
                            decltype(inspect_host)& inspect_node) {
  SessionOptions options{.host = inspect_node(environment, arguments.timeout * 2 / 3),
                         .token = arguments.value("--token").value_or(value_of(environment, "DDPDOCTOR_TOKEN")),
                         .timeout = arguments.timeout};
  const auto own = own_variables(environment);
  options.launch = launch_from(arguments, own, options.host, [&](Placement& placement) {
    complete_placement(placement, own, options.host, deadline);
  });

  // MPI's slots are often cores, and no more ranks than GPUs can work.
  if (const auto slots = arguments.slots; slots && !arguments.job_flags.contains("--nproc-per-node"))
    options.launch.local_ranks = options.host.gpus > 0 ? std::min(*slots, options.host.gpus) : *slots;
  return options;
}

void add_training(Training training, Instant deadline, SessionOptions& options) {
  auto& launch = options.launch;
  if (!training.data_folder.empty()) training.files = inspect_data(training.data_folder, deadline);
  // A doctor that has peers joins them all the same, so that they learn why instead of waiting for it.
  if (launch.count.value == 1) {
    if (const auto& files = training.files; files && !files->error.empty())
      throw UsageError("--data: " + files->error +
                       (files->timed_out ? "; raise --timeout if its disk is only slow" : ""));
    if (const auto why = why_unfit(training, launch.local_ranks); !why.empty()) throw UsageError(why);
  }
  if (launch.python.empty()) {
    const auto own = own_torch_environment();
    const std::string usual = own ? *own / "bin/python" : "python3";
    const bool may_use_gpus = training.engines.empty() && !options.host.cuda.gpus.empty() && launch.device != "cpu";
    if (contains(training.engines, Engine::torch) || (may_use_gpus && has_cuda_pytorch(usual, deadline)))
      launch.python = usual;
  }
  launch.training = std::move(training);
}

}  // namespace ddpdoctor
