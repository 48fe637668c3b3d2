#include "cli/commands.h"
#include "cli/output_files.h"
#include "commands/run/run.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

constexpr auto run_flags = std::to_array<Flag>({
    {"--stop-on-hang", "", "Stop the job when a deadlock is proven or a node is lost"},
    {"--stall-limit", "SECONDS", "With --stop-on-hang, also stop the job after this long without a collective"},
    {"--keep-going", "", "Launch the job even if the check shows that it can't work"},
    {"--workarounds", "", "Also test real NCCL in the check, and apply fixes even if they slow the job"},
    {"--timeout,-T", "SECONDS", "How long to wait for the other nodes before the launch (default: 20)"},
    token_flag,
    {"--ignore", "CODE,...", "Ignore findings with these codes", "", true},
    {"--verbose,-v", "", "Show every line of a finding"},
    no_colour_flag,
});

constexpr std::string_view about =
    "Put it before the job's command on every node. It runs a quick check, applies the fixes that it has tested, and\n"
    "launches the job. If the job hangs or fails, it prints which rank or node is the cause.";

constexpr std::string_view examples = R"(Examples:
  srun ddpdoctor run -- torchrun --nnodes=8 --nproc-per-node=8 --rdzv-backend=c10d --rdzv-endpoint=node1 train.py
      Check, launch and watch a torchrun job on eight Slurm nodes.
  ddpdoctor run --stop-on-hang --stall-limit 1800 --json report.json -- accelerate launch train.py
      Also stop the job if it deadlocks or goes 30 minutes without a collective, and save a report.
  ddpdoctor run -- bash train.sh
      ddpdoctor can't read a shell script's settings, so it skips the check, but still watches and explains the job.)";

ExitCode run_job(const Arguments& given, const Environment& /*environment*/) {
  auto arguments = given;
  if (arguments.script.empty())
    throw UsageError("name the job's command, as in: ddpdoctor run -- torchrun ... train.py");
  if (!arguments.has("--timeout")) arguments.timeout = 20s;
  RunOptions options{.arguments = arguments, .stops_on_hang = arguments.has("--stop-on-hang")};
  if (const auto text = arguments.value("--stall-limit")) {
    if (!options.stops_on_hang) throw UsageError("--stall-limit needs --stop-on-hang");
    options.stall_limit = parse_seconds("--stall-limit", *text);
  }
  check_output_files(arguments);
  keep_job(options);
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .help = "Check, fix and launch my job, tell me where it hangs, and explain its failure",
          .about = about,
          .groups = {{doctor_group.title, FlagUse::doctor, run_flags},
                     formats_group,
                     unlisted(job_group),
                     unlisted(torchrun_group)},
          .examples = examples,
          .run_here = run_job,
          .takes_job = true,
          .wraps_job = true};
}

}  // namespace ddpdoctor
