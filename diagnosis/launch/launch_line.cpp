

#include "diagnosis/launch/rules.h"
#include "facts/launch/task_launchers.h"

namespace ddpdoctor {
namespace {

Strings torchrun_words(const Launch& launch, int count) {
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

bool meets_by_url(const Launch& launch) {
  return !launch.init_method.empty() && (launch.host.name == "--init-method" || !launch.store_file.empty());
}

// NAME=VALUE, for what is the same on all of a node's ranks.
Strings assignments(const Launch& launch, bool with_master) {
  Strings all;
  const auto assign = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) all.push_back(fmt::format("{}={}", name, shell_word(value)));
  };
  for (const auto* name : {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"}) assign(name, value_of(launch.variables, name));
  if (!with_master) return all;
  assign("MASTER_ADDR", launch.host.value);
  assign("MASTER_PORT", std::to_string(launch.port.value));
  return all;
}

std::string python_command(const Launch& launch) {
  return shell_word(launch.python.empty() ? "python" : launch.python) + " train.py";
}

std::string torchrun_command(const Launch& launch, const std::string& index, int count) {
  Strings line;
  for (const auto& word : torchrun_words(launch, count)) line.push_back(shell_word(word));
  if (launch.launcher != Launcher::torchrun_c10d) line.push_back("--node-rank=" + index);
  return join(line, " ") + " train.py";
}

// PyTorch reads none of these launchers' variables, so a shell in each task passes them on.
std::string task_line(const Launch& launch, const TaskLauncher& launcher, int count) {
  const auto rank = fmt::format("${}", launcher.rank);
  const bool is_one_rank = launch.local_ranks == 1;
  const auto shared = assignments(launch, is_one_rank && !meets_by_url(launch));
  Strings outer{std::string(launcher.command)};
  Strings inner;
  if (launcher.name == open_mpi_name) {
    for (const auto& assignment : shared) outer.push_back("-x " + assignment);
  } else {
    inner = shared;
  }
  if (is_one_rank) {
    inner.push_back(fmt::format("RANK={} WORLD_SIZE={}", rank, count));
    if (!launcher.local_rank.empty() && launch.local_rank)
      inner.push_back(fmt::format("LOCAL_RANK=${}", launcher.local_rank));
  }
  inner.push_back(is_one_rank ? python_command(launch) : torchrun_command(launch, rank, count));
  return fmt::format("{} sh -c {}  # with the same flags for {} as the doctor had", join(outer, " "),
                     shell_word(join(inner, " ")), launcher.command);
}

std::string rank_line(const Launch& launch, int index, int count) {
  auto line = assignments(launch, !meets_by_url(launch));
  const auto interfaces = std::ssize(assignments(launch, false));
  line.insert(line.begin() + interfaces, launch.launcher == Launcher::nodes
                                             ? fmt::format("NODE_RANK={}", index)
                                             : fmt::format("RANK={} WORLD_SIZE={}", index, count));
  line.push_back(python_command(launch));
  return join(line, " ");
}

}  // namespace

std::string launch_line(const Launch& launch, int index, int count) {
  if (launch.tool > Tool::torchrun) return "";
  // Only torchrun starts several ranks from one line, and it takes no URL.
  if (meets_by_url(launch) && launch.local_ranks > 1) return "";
  const auto url = meets_by_url(launch) ? fmt::format("  # with init_method={}, and rank= and world_size= from these",
                                                      shown(launch.init_method))
                                        : "";
  if (const auto* launcher = task_launcher_named(launch.task_launcher))
    return task_line(launch, *launcher, count) + url;
  if (is_one_of(launch.launcher, {Launcher::ranks, Launcher::nodes}) || meets_by_url(launch))
    return rank_line(launch, index, count) + url;
  auto line = assignments(launch, false);
  line.push_back(torchrun_command(launch, std::to_string(index), count));
  return join(line, " ");
}

}  // namespace ddpdoctor
