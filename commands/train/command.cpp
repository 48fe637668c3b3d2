#include "cli/commands.h"
#include "cli/group_command.h"
#include "commands/train/training_flags.h"
#include "trials/examine.h"

namespace ddpdoctor {
namespace {

constexpr auto training_flags = std::to_array<Flag>({
    {"--model", "NAME", "resnet8, resnet20, resnet18 or resnet50 (resnet8)"},
    {"--engine", "NAME", "native, torch or both (torch where every node has a GPU and a CUDA PyTorch)"},
    {"--data", "DIR", "MNIST's, Fashion-MNIST's or CIFAR-10's files (generated images)"},
    {"--steps", "N", "Stop after this many steps (200)"},
    {"--epochs", "N", "Stop after this many passes over the data"},
    {"--batch-size", "N", "Images for each rank and step (32)"},
    {"--lr,--learning-rate", "RATE", "The learning rate at its peak (0.1, or less for a global batch under 128)"},
    {"--seed", "N", "For the weights, the order and the generated images (0)"},
    {"--threads", "N", "For each rank (its share of the CPUs, up to 8)"},
});

constexpr std::string_view examples = R"(Examples:
  ddpdoctor train
      A few seconds on this machine.
  ddpdoctor train --engine both --python $(which python) --master node1 --nnodes 4
      On each of four nodes: is it the cluster, or the PyTorch install?
  ddpdoctor train --model resnet20 --data /usr/share/datasets/fashion-mnist --epochs 1 --batch-size 64
      Real data, from Debian's dataset-fashion-mnist.)";

class TrainCommand final : public GroupCommand {
 public:
  explicit TrainCommand(const Arguments& arguments)
      : GroupCommand(arguments), training_(read_training(arguments.flags)) {}

  SessionOptions options(const Environment& environment, Instant deadline) const override {
    auto options = GroupCommand::options(environment, deadline);
    add_training(training_, deadline, options);
    return options;
  }

  void lead(const Lead& lead) override {
    examine_devices(lead.inquiry, lead.facts);
    lead.train();
  }

 private:
  Training training_;
};

}  // namespace

Command train_command() {
  return {.name = "train",
          .help = "Does a real DDP model converge here?",
          .groups = {{"The run", FlagUse::doctor, training_flags},
                     job_group,
                     ssh_group,
                     torchrun_group,
                     doctor_group,
                     report_group,
                     formats_group,
                     ignored_group},
          .examples = examples,
          .run_on_group = on_group<TrainCommand>};
}

}  // namespace ddpdoctor
