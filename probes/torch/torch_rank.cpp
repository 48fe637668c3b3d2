#include "probes/torch/torch_rank.h"

#include <sys/mman.h>

#include <cerrno>
#include <system_error>

#include <fmt/format.h>

#include "probes/nccl/debug_log.h"
#include "probes/torch/python.h"
#include "system/codec.h"
#include "system/files.h"
#include "workloads/replica.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view rank_script =
#include "probes/torch/torch_rank.py.inc"
    ;

template <class Value>
void write_values(const Fd& file, const std::vector<Value>& values) {
  const int error =
      write_all(file.get(), {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)});
  if (error != 0) throw std::system_error(error, std::generic_category(), "the data can't be handed to Python");
}

Changes changes_for_pytorch(int threads) {
  Changes changes{{"OMP_NUM_THREADS", std::to_string(threads)}, {"TORCH_NCCL_DUMP_ON_TIMEOUT", "0"}};
  // Otherwise PyTorch aborts a rank whose peer has failed, and that victim would pass for the cause.
  changes["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = changes["NCCL_ASYNC_ERROR_HANDLING"] = "0";
  // These would bring that back, or write over a live job's files.
  for (const auto* name :
       {"TORCH_DISTRIBUTED_DEBUG", "TORCH_NCCL_DESYNC_DEBUG", "NCCL_DESYNC_DEBUG", "TORCH_NCCL_NAN_CHECK",
        "TORCH_NCCL_DEBUG_INFO_PIPE_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE", "TORCH_FR_DUMP_TEMP_FILE"}) {
    changes[name] = std::nullopt;
  }
  return changes;
}

void hand_over(const RankPlace& place, int local_rank, const RankSetting& setting) {
  const auto& training = setting.training.value();
  const auto data = load_dataset(training, place.world_size);
  const auto architecture = resnet(training.model, data.view.shape);
  const Fd file(::memfd_create("training", 0));
  if (!file) throw std::system_error(errno, std::generic_category(), "the data can't be handed to Python");
  const TorchJob job{.rank = place.first_rank + local_rank,
                     .ranks = place.world_size,
                     .backend = place.fabric == Fabric::nccl ? "nccl" : "gloo",
                     .device = place.gpus.empty()
                                   ? "cpu"
                                   : fmt::format("cuda:{}", place.gpus.at(static_cast<std::size_t>(local_rank))),
                     .threads = place.threads,
                     .timeout = setting.timeout,
                     .layers = architecture.layers,
                     .data = data.view,
                     .batch_size = training.batch_size,
                     .seed = training.seed,
                     .steps = static_cast<int>(planned_steps(training, place.world_size)),
                     .momentum = Descent::momentum,
                     .weight_decay = Descent::weight_decay,
                     .file = file.get(),
                     .address = place.ranks == place.world_size ? IpAddress::loopback() : place.address};
  std::vector<float> floats(architecture.weights);
  draw_weights(architecture, weight_seed(training, job.rank), floats);
  for (int step = 0; step < job.steps; ++step)
    floats.push_back(learning_rate_at(peak_learning_rate(training, job.ranks), step, job.steps));
  write_values(file, floats);
  write_values(file, data.pixels);
  write_values(file, data.labels);

  change_process_environment(changes_for_pytorch(place.threads));
  if (place.fabric == Fabric::nccl) capture_nccl_log();
  const int error = become(python_command({setting.python}, rank_script, {encode(job)}));
  throw std::system_error(error, std::generic_category(), shown(setting.python) + " can't be run");
}

}  // namespace

void run_torch_rank(const ParentPipe& parent, const RankPlace& place, int local_rank, const RankSetting& setting) {
  try {
    parent.send(encode(RankNews{std::string(loading_step)}));
    hand_over(place, local_rank, setting);
  } catch (const std::exception& error) {
    const RankFailure failure{place.first_rank + local_rank, RankFault::exception, std::string(loading_step),
                              error.what()};
    parent.send(encode(RankNews{GroupRun{.failures = {failure}}}));
  }
}

}  // namespace ddpdoctor
