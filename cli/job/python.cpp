// A script with no launcher goes by variables. It may be one rank, or start its node's, as Lightning and mp.spawn do.
#include "cli/job/readers.h"
#include "cluster/launch/url.h"
#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

// A count that the script is given under one of these names.
void take_count(const std::string& names, const std::string& flag, std::size_t most, Job& job) {
  const auto& arguments = job.command.arguments;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    const auto equals = word->find('=');
    const auto given = word->substr(0, equals);
    auto name = given.substr(std::min(given.find_first_not_of('-'), given.size()));
    std::ranges::replace(name, '-', '_');
    const auto value = equals != std::string::npos   ? word->substr(equals + 1)
                       : word + 1 != arguments.end() ? word[1]
                                                     : "";
    const auto count = parse_integer(value).value_or(0);
    if (!contains(words(names), name) || count < 1 || std::cmp_greater(count, most)) continue;
    job.flags[flag] = value;
    job.names[flag] = given;
  }
}

}  // namespace

void read_python_command(Job& job, const JobFlags& doctors_flags) {
  const auto environment = process_environment();
  const auto has = [&](const std::string& name) { return !value_of(environment, name).empty(); };
  const auto says_who_meets = [](const auto& flag) {
    return !contains(words("--backend --device --python --nccl-lib --nnodes --nproc-per-node"), flag.first);
  };
  const auto is_torchruns = [](const auto& variable) { return variable.first.starts_with("PET_"); };
  if (has("RANK") || read_placement(environment) || std::ranges::any_of(doctors_flags, says_who_meets) ||
      std::ranges::any_of(environment, is_torchruns)) {
    return;
  }
  const bool is_numbered = has("NODE_RANK") || has("GROUP_RANK");
  if (!is_numbered &&
      (has("WORLD_SIZE") || doctors_flags.contains("--nnodes") || doctors_flags.contains("--nproc-per-node")))
    return;
  if (!doctors_flags.contains("--nnodes"))
    take_count("num_nodes trainer.num_nodes nnodes", "--nnodes", limits::members, job);
  if (!doctors_flags.contains("--nproc-per-node"))
    take_count("devices trainer.devices nproc_per_node", "--nproc-per-node", limits::ranks_a_node, job);
  const auto nodes = value_of(doctors_flags.contains("--nnodes") ? doctors_flags : job.flags, "--nnodes");
  const auto node_rank = value_of(environment, has("NODE_RANK") ? "NODE_RANK" : "GROUP_RANK");
  const bool has_no_peer = (nodes.empty() || nodes == "1") && (!is_numbered || node_rank == "0") &&
                           (!has("MASTER_ADDR") || names_loopback(environment.at("MASTER_ADDR")));
  if (has_no_peer && !has("MASTER_PORT")) {
    job.style = Style::alone;
    job.flags.erase("--nnodes");
    return;
  }
  job.style = Style::nodes;
  if (has_no_peer) {
    job.flags["--nnodes"] = "1";
    if (!has("MASTER_ADDR")) job.flags["--master-addr"] = IpAddress::loopback().text();
    job.names["--master-addr"] = "MASTER_ADDR";
  }
  if (is_numbered) return;
  // Lightning takes a node without a number for the first. With nothing to show that it is Lightning, RANK is missing.
  if (!has_no_peer && nodes.empty()) {
    job = {.command = job.command, .set_by_command = job.set_by_command};
    return;
  }
  job.flags["--node-rank"] = "0";
  job.names["--node-rank"] = "NODE_RANK";
}

}  // namespace ddpdoctor
