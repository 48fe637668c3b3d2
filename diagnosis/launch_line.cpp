#include "diagnosis/launch_line.h"

#include <fmt/format.h>

#include "system/containers.h"

namespace ddpdoctor {
namespace {

Strings torchrun_words(const Launch& launch, int index, int count) {
  Strings line = launch.python.empty() ? Strings{"torchrun"} : Strings{launch.python, "-m", "torch.distributed.run"};
  const auto add = [&](std::string_view flag, const auto& value) {
    if (const auto text = fmt::to_string(value); !text.empty()) line.push_back(fmt::format("--{}={}", flag, text));
  };
  const bool c10d = launch.launcher == Launcher::torchrun_c10d;
  if (c10d && !launch.has_master() && launch.store_file.empty()) {
    line.emplace_back("--standalone");
  } else {
    add("nnodes", c10d && launch.least_count
                      ? fmt::format("{}:{}", *launch.least_count, launch.count.value.value_or(count))
                      : std::to_string(count));
  }
  add("nproc-per-node", launch.local_ranks);
  if (!c10d) {
    add("node-rank", index);
    add("master-addr", launch.host.value);
    add("master-port", launch.port.value);
  } else if (launch.has_master() || !launch.store_file.empty()) {
    add("rdzv-backend", "c10d");
    add("rdzv-endpoint", launch.has_master() ? launch.master() : launch.store_file);
  }
  add("rdzv-id", launch.rdzv_id.value);
  add("rdzv-conf", launch.rdzv_conf.value);
  add("local-addr", launch.local_addr.value);
  return line;
}

}  // namespace

std::string launch_line(const Launch& launch, int index, int count) {
  Strings line;
  const auto assign = [&](std::string_view name, const std::string& value) {
    if (!value.empty())
      line.push_back(fmt::format("{}{}={}", launch.starter == Starter::mpi ? "-x " : "", name, shell_word(value)));
  };
  if (launch.starter == Starter::mpi) line.emplace_back("mpirun");
  for (const auto* name : {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"}) assign(name, value_of(launch.variables, name));
  const bool by_url =
      !launch.init_method.empty() && (launch.host.name == "--init-method" || !launch.store_file.empty());
  if (launch.launcher != Launcher::ranks && !by_url) {
    for (const auto& word : torchrun_words(launch, index, count)) line.push_back(shell_word(word));
    return join(line, " ") + " train.py";
  }
  if (!launch.shares_a_terminal()) {
    assign("RANK", std::to_string(index));
    assign("WORLD_SIZE", std::to_string(count));
  }
  if (!by_url) {
    assign("MASTER_ADDR", launch.host.value);
    assign("MASTER_PORT", std::to_string(launch.port.value));
  }
  if (launch.starter == Starter::slurm) line.emplace_back("srun");
  append(line, {shell_word(launch.python.empty() ? "python" : launch.python), "train.py"});
  if (by_url)
    line.push_back(
        fmt::format(" # with init_method={}, and rank= and world_size= from these", shown(launch.init_method)));
  return join(line, " ");
}

}  // namespace ddpdoctor
