#include "cli/commands.h"
#include "cli/group_command.h"
#include "trials/look_at_jobs.h"

namespace ddpdoctor {
namespace {

constexpr auto ps_flags = std::to_array<Flag>({
    {"--interval", "SECONDS", "How long to watch the ranks (default: 1)"},
});

constexpr std::string_view about =
    "Looks at the ranks of running PyTorch jobs, and shows which rank the others are waiting for and what it is "
    "doing.\n"
    "It also finds processes left over from earlier jobs. The job need not have been started with ddpdoctor.";

constexpr std::string_view examples = R"(Examples:
  ddpdoctor ps
      Show the ranks on this node. If py-spy is installed, their Python stacks are shown too.
  ddpdoctor ps --hosts 'node[1-4]'
  srun --overlap --jobid 1234 --ntasks-per-node 1 ddpdoctor ps
      Look at all nodes of the job, over ssh or through Slurm.
  ddpdoctor ps --master node1 --nnodes 4
      Without ssh or Slurm, run this on each node. The flags by which `ddpdoctor check` finds its nodes all work here.)";

class PsCommand final : public GroupCommand {
 public:
  explicit PsCommand(const Arguments& arguments)
      : GroupCommand(arguments), interval_(parse_seconds("--interval", arguments.value("--interval").value_or("1"))) {}

  SessionOptions options(const Environment& environment, Instant deadline) const override {
    auto options = options_from(arguments(), environment, deadline, inspect_network);
    // A few variables left in the shell are no reason to wait for peers.
    if (arguments().job_flags.empty() && !read_placement(own_variables(environment)) &&
        !options.launch.problems.empty())
      options.launch = read_launch({}, {}, options.host);
    options.launch.command = arguments().command->name;
    options.launch.ignored_codes = arguments().ignored_codes;
    options.launch.watch = interval_;
    options.examines = false;
    return options;
  }

  void lead(const Lead& lead) override { look_at_jobs(lead.inquiry, lead.facts, {.length = interval_}); }

 private:
  Duration interval_;
};

}  // namespace

Command ps_command() {
  return {.name = "ps",
          .help = "Which rank is making my running job hang or slow down? Did the last job leave processes?",
          .about = about,
          .groups = {{"Looking at the job", FlagUse::doctor, ps_flags},
                     ssh_group,
                     formats_group,
                     doctor_group,
                     report_group,
                     unlisted(job_group),
                     unlisted(torchrun_group),
                     ignored_group},
          .examples = examples,
          .run_on_group = on_group<PsCommand>};
}

}  // namespace ddpdoctor
