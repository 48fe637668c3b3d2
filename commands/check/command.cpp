#include "cli/commands.h"
#include "cli/group_command.h"
#include "cli/job/job.h"
#include "system/codec.h"
#include "trials/examine.h"
#include "trials/job_trials.h"

namespace ddpdoctor {
namespace {

constexpr auto check_flags = std::to_array<Flag>({
    {"--idle", "SECONDS", "Test connections again after this pause"},
    {"--train", "", "Then do what `ddpdoctor train` does by default"},
});

constexpr std::string_view examples = R"(Examples:
  ddpdoctor check
      This machine alone.
  ddpdoctor check torchrun --nnodes=4 --nproc-per-node=8 --node-rank=$N --master-addr=node1 train.py
      Before the job's own command, wherever that is run. The script is not run.
  ddpdoctor check accelerate launch --config_file cluster.yaml train.py
  ddpdoctor check deepspeed --hostfile hosts train.py
  NODE_RANK=1 MASTER_ADDR=node1 MASTER_PORT=29500 ddpdoctor check --nnodes 4 python train.py
  ddpdoctor check --master node1 --nnodes 4
      Only the hosts: on each of four nodes, in any order.
  ddpdoctor check --hosts 'node[1-4]'
      The same over ssh. Under srun or mpirun it needs no flags.
  ddpdoctor check --nnodes=4 --nproc-per-node=8 --node-rank=$N --master-addr=node1
      The hosts as torchrun would use them, with its flags (- or _).
  RANK=1 WORLD_SIZE=4 MASTER_ADDR=node1 MASTER_PORT=29500 ddpdoctor check
      As one rank of a job without a launcher.)";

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
