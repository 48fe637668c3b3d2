#include "cli/commands.h"
#include "cli/group_command.h"
#include "commands/train/training_flags.h"
#include "trials/examine.h"

namespace ddpdoctor {
namespace {

constexpr auto training_flags = std::to_array<Flag>({
    {"--model", "NAME", "The model: resnet8, resnet20, resnet18 or resnet50 (default: resnet8)"},
    {"--engine", "NAME",
     "native (built in), torch or both (default: torch if all nodes have a GPU and a CUDA PyTorch)"},
    {"--data", "DIR", "A folder with MNIST, Fashion-MNIST or CIFAR-10 (default: generated images)"},
    {"--steps", "N", "Stop after this many steps (default: 200)"},
    {"--epochs", "N", "Stop after this many passes over the data"},
    {"--batch-size", "N", "The number of images per rank in each step (default: 32)"},
    {"--lr,--learning-rate", "RATE", "The peak learning rate (default: 0.1, or less for a global batch under 128)"},
    {"--seed", "N", "The random seed for the weights, the data order and the generated images (default: 0)"},
    {"--threads", "N", "The number of threads per rank (default: its share of the CPUs, up to 8)"},
});

constexpr std::string_view about =
    "Trains a small ResNet with data parallelism, and checks that the gradients are averaged correctly, that the "
    "ranks'\n"
    "weights stay identical and that the model learns. Run it on every node, or from one machine with --hosts.";

constexpr std::string_view examples = R"(Examples:
  ddpdoctor train
      Train on this machine, which takes a few seconds.
  ddpdoctor train --engine both --python $(which python) --master node1 --nnodes 4
      Train with and without PyTorch, to tell a cluster fault from a bad install. Run this on each of four nodes.
  ddpdoctor train --model resnet20 --data /usr/share/datasets/fashion-mnist --epochs 1 --batch-size 64
      Train on real data, from Debian's package dataset-fashion-mnist.)";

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
          .about = about,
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
