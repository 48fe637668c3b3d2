#include "cli/commands.h"
#include "cli/group_command.h"
#include "cli/job/job.h"
#include "system/codec.h"
#include "trials/examine.h"
#include "trials/job_trials.h"

namespace ddpdoctor {
namespace {

constexpr auto check_flags = std::to_array<Flag>({
    {"--idle", "SECONDS", "Test connections again after this idle time, to find firewalls that drop idle ones"},
    {"--train", "", "After the check, train a small model as `ddpdoctor train` does"},
});

constexpr std::string_view about =
    "Tests the launch settings, the rendezvous, the network between the nodes, the GPUs and real collectives, and "
    "prints\n"
    "a fix for each problem. Run it on every node in the way that you start the job, or from one machine with --hosts.";

constexpr std::string_view examples = R"(Examples:
  ddpdoctor check
      Check this machine alone.
  ddpdoctor check torchrun --nnodes=4 --nproc-per-node=8 --node-rank=$N --master-addr=node1 train.py
  ddpdoctor check accelerate launch --config_file cluster.yaml train.py
  ddpdoctor check deepspeed --hostfile hosts train.py
  NODE_RANK=1 MASTER_ADDR=node1 MASTER_PORT=29500 ddpdoctor check --nnodes 4 python train.py
      Check a job: put `ddpdoctor check` before its command, wherever you run that. Your script is not run.
  ddpdoctor check --master node1 --nnodes 4
      Check four nodes without a job. Run this on each of them, in any order.
  ddpdoctor check --hosts 'node[1-4]'
      Check the same nodes from one machine, over ssh. Under srun or mpirun, no flags are needed.
  ddpdoctor check --nnodes=4 --nproc-per-node=8 --node-rank=$N --master-addr=node1
      Check the nodes as torchrun would use them with these flags, which may be spelled with - or _.
  RANK=1 WORLD_SIZE=4 MASTER_ADDR=node1 MASTER_PORT=29500 ddpdoctor check
      Check a job that has no launcher. Run this once for each rank.)";

class CheckCommand final : public GroupCommand {
 public:
  explicit CheckCommand(const Arguments& arguments) : GroupCommand(arguments) {
    if (const auto text = arguments.value("--idle"); text && text != "0") idle_ = parse_seconds("--idle", *text);
  }

  void prepare() override { job_ = read_job(arguments()); }

  SessionOptions options(const Environment& environment, Instant deadline) const override {
    auto options = job_ ? options_for_job(*job_, arguments(), environment, deadline)
                        : GroupCommand::options(environment, deadline);
    options.idle = idle_;
    if (arguments().has("--train")) add_training({.follows_check = true}, deadline, options);
    return options;
  }

  std::optional<JobHosts> job_hosts() const override { return job_ ? job_->hosts : std::nullopt; }
  std::string input_for_remotes() const override { return job_ ? encode(*job_) : ""; }

  void lead(const Lead& lead) override {
    examine_job(lead.inquiry, lead.facts);
    examine_devices(lead.inquiry, lead.facts);
    rehearse(lead.inquiry, lead.facts);
    if (idle_ > 0s && !lead.inquiry.is_disturbed()) {
      lead.coordinator.broadcast(Share{lead.facts});
      lead.facts.exam.after_idle = examine_after_idle(lead.inquiry, lead.facts.exam);
    }
    lead.train();
  }

 private:
  std::optional<Job> job_;
  Duration idle_{};
};

}  // namespace

Command check_command() {
  return {.name = "check",
          .help = "Will my job start and communicate on these hosts?",
          .about = about,
          .groups = {job_group,
                     job_test_group,
                     ssh_group,
                     torchrun_group,
                     doctor_group,
                     report_group,
                     {doctor_group.title, FlagUse::doctor, check_flags},
                     formats_group,
                     ignored_group},
          .examples = examples,
          .run_on_group = on_group<CheckCommand>,
          .takes_job = true};
}

}  // namespace ddpdoctor
