#include "cli/commands.h"
#include "cli/group_command.h"
#include "trials/examine.h"

namespace ddpdoctor {
namespace {

constexpr auto check_flags = std::to_array<Flag>({
    {"--idle", "SECONDS", "Test connections again after this pause"},
    {"--train", "", "Then do what `ddpdoctor train` does by default"},
});

constexpr std::string_view examples = R"(Examples:
  ddpdoctor check
      This machine alone.
  ddpdoctor check --master node1 --nnodes 4
      On each of four nodes, in any order.
  ddpdoctor check --hosts 'node[1-4]'
      The same over ssh. Under srun or mpirun it needs no flags.
  ddpdoctor check --nnodes=4 --nproc-per-node=8 --node-rank=$N --master-addr=node1 train.py
      Where torchrun stood, with the same flags (- or _). The script is not run.
  RANK=1 WORLD_SIZE=4 MASTER_ADDR=node1 MASTER_PORT=29500 ddpdoctor check
      As one rank of a job without a launcher.)";

class CheckCommand final : public GroupCommand {
 public:
  explicit CheckCommand(const Arguments& arguments) : GroupCommand(arguments) {
    if (const auto text = arguments.value("--idle"); text && text != "0") idle_ = parse_seconds("--idle", *text);
  }

  SessionOptions options(const Environment& environment, Instant deadline) const override {
    auto options = GroupCommand::options(environment, deadline);
    options.idle = idle_;
    if (arguments().has("--train")) add_training({.follows_check = true}, deadline, options);
    return options;
  }

  void lead(const Lead& lead) override {
    examine_devices(lead.inquiry, lead.facts);
    if (idle_ > 0s && !lead.inquiry.is_disturbed()) {
      lead.coordinator.broadcast(Share{lead.facts});
      lead.facts.exam.after_idle = examine_after_idle(lead.inquiry, lead.facts.exam);
    }
    lead.train();
  }

 private:
  Duration idle_{};
};

}  // namespace

Command check_command() {
  return {.name = "check",
          .help = "Will my job start and communicate on these hosts?",
          .groups = {job_group,
                     ssh_group,
                     torchrun_group,
                     doctor_group,
                     report_group,
                     {doctor_group.title, FlagUse::doctor, check_flags},
                     formats_group,
                     ignored_group},
          .examples = examples,
          .run_on_group = on_group<CheckCommand>};
}

}  // namespace ddpdoctor
