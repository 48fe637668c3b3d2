#include "cli/options.h"

#include <unistd.h>

#include <fmt/format.h>

#include "cli/script_word.h"
#include "commands/bench/sweep_flags.h"
#include "commands/smoke/smoke_flags.h"
#include "diagnosis/rules.h"
#include "facts/launch/job.h"
#include "facts/limits.h"
#include "probes/host/host.h"
#include "probes/launch/launcher_query.h"
#include "probes/train/inputs.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

void add_sweep(const Arguments& arguments, Launch& launch) {
  if (const auto factor = arguments.ranks_a_process) {
    // Without a count of processes, local_ranks is only the doctor's own guess.
    const bool is_counted = launch.is_torchrun() || arguments.job_flags.contains("--nproc-per-node");
    launch.local_ranks = *factor * (is_counted ? launch.local_ranks : 1);
    if (launch.local_ranks > limits::ranks_a_node)
      throw UsageError(fmt::format("-g {} makes more than {} ranks on this node", *factor, limits::ranks_a_node));
  }
  const bool is_size_known = launch.count.value && (launch.launcher == Launcher::ranks || launch.count.value == 1);
  require_runnable(*arguments.sweep,
                   is_size_known ? std::optional(*launch.count.value * launch.local_ranks) : std::nullopt);
  if (contains(backends_named(launch), "nccl") &&
      (arguments.sweep->transport != Transport::tcp || arguments.sweep->method.algorithm != Algorithm::ring)) {
    throw UsageError("--transport and --algorithm are Gloo's; NCCL chooses its own");
  }
  launch.sweep = arguments.sweep;
}

void add_training(Training training, const Host& host, Instant deadline, Launch& launch) {
  if (!training.data_folder.empty()) training.files = inspect_data(training.data_folder, deadline);
  // A doctor that has peers joins them all the same, so that they learn why instead of waiting for it.
  if (launch.count.value == 1) {
    if (const auto& files = training.files; files && !files->error.empty())
      throw UsageError("--data: " + files->error +
                       (files->timed_out ? "; raise --timeout if its disk is only slow" : ""));
    if (const auto why = why_unfit(training, launch.local_ranks); !why.empty()) throw UsageError(why);
  }
  if (launch.python.empty()) {
    const std::string usual = "python3";
    const bool may_use_gpus = training.engines.empty() && !host.cuda.gpus.empty() && launch.device != "cpu";
    if (contains(training.engines, Engine::torch) || (may_use_gpus && has_cuda_pytorch(usual, deadline)))
      launch.python = usual;
  }
  launch.training = std::move(training);
}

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

// Each task would replace the list with what it learnt by itself.
void require_one_group(const Placement& placement, const Launch& launch) {
  const auto* lone =
      first_where(launch.problems, [&](const LaunchProblem& each) { return each.setting == placement.launcher.rank; });
  if (lone != nullptr)
    throw UsageError(fmt::format("--good-hosts can't be written: {}. {}", lone->detail, lone->advice));
  if (launch.shares_a_terminal() && !launch.has_meeting_place()) {
    throw UsageError(
        fmt::format("--good-hosts can't be written: {} doesn't say where its tasks can meet. Give --master HOST",
                    placement.launcher.name));
  }
}

}  // namespace

Launch launch_from(const Arguments& arguments, const Environment& environment, const Host& host,
                   const AskLauncher& ask_launcher) {
  auto flags = arguments.job_flags;
  flags.insert(arguments.other_flags.begin(), arguments.other_flags.end());
  auto launch = read_launch(flags, environment, host, ask_launcher,
                            arguments.command == "check" ? Subject::launch : Subject::nodes);
  note_doubtful_script(arguments, environment, launch);
  launch.ignored = arguments.ignored;
  return launch;
}

CheckOptions options_from(const Arguments& arguments, const Environment& environment) {
  if (arguments.sweep) refuse_nccl_tests_variables(environment);
  // The others wait one timeout for this doctor, so a driver or a disk that hangs may have only a part of it.
  const auto deadline = Clock::now() + arguments.timeout * 5 / 6;
  CheckOptions options{
      .host = (arguments.watch ? inspect_network : inspect_host)(environment, arguments.timeout * 2 / 3),
      .token = arguments.token.value_or(value_of(environment, "DDPDOCTOR_TOKEN")),
      .timeout = arguments.timeout,
      .idle = arguments.idle};
  // The tasks of an srun that was typed in Slurm's interactive shell inherit that shell's variables.
  auto own = environment;
  if (::isatty(STDIN_FILENO) == 0) own.erase("SLURM_PTY_PORT");
  options.launch = launch_from(arguments, own, options.host, [&](Placement& placement) {
    complete_placement(placement, own, options.host, deadline);
  });
  const auto placement = read_placement(own);
  if (placement && arguments.good_hosts_file) require_one_group(*placement, options.launch);
  // MPI's slots are often cores, and no more ranks than GPUs can work.
  if (const auto slots = arguments.slots; slots && !arguments.job_flags.contains("--nproc-per-node"))
    options.launch.local_ranks = options.host.gpus > 0 ? std::min(*slots, options.host.gpus) : *slots;
  // A few variables left in the shell are no reason to wait for peers.
  if (arguments.watch && arguments.job_flags.empty() && !placement && !options.launch.problems.empty())
    options.launch = read_launch({}, {}, options.host);
  options.launch.watch = arguments.watch;
  options.launch.smoke = arguments.smoke;
  if (arguments.baseline_file) options.launch.smoke->baseline = read_baseline(arguments);
  if (arguments.sweep) add_sweep(arguments, options.launch);
  if (arguments.training) add_training(*arguments.training, options.host, deadline, options.launch);
  return options;
}

}  // namespace ddpdoctor
