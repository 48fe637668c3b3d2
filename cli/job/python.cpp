// A script with no launcher goes by variables. It may be one rank, or start its node's, as Lightning and mp.spawn do.
#include "cli/job/readers.h"
#include "cluster/launch/url.h"
#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

struct ScriptFlag {
  std::string flag;
  std::string value;
};

// Those that the script is given under one of these names.
std::vector<ScriptFlag> script_flags(const std::string& names, const Strings& arguments) {
  std::vector<ScriptFlag> found;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    const auto equals = word->find('=');
    const auto flag = word->substr(0, equals);
    auto name = flag.substr(std::min(flag.find_first_not_of('-'), flag.size()));
    std::ranges::replace(name, '-', '_');
    if (!contains(words(names), name)) continue;
    found.push_back({flag, equals != std::string::npos   ? word->substr(equals + 1)
                           : word + 1 != arguments.end() ? word[1]
                                                         : ""});
  }
  return found;
}

// Lightning also takes a list, such as "0,1" or "[0, 1]".
std::int64_t count_in(const std::string& value) {
  if (value.find_first_of(",[") == std::string::npos) return parse_integer(value).value_or(0);
  return std::ranges::count_if(split(value, ','),
                               [](const auto& each) { return each.find_first_of("0123456789") != std::string::npos; });
}

void take_count(const std::string& names, const std::string& setting, std::size_t most, Job& job) {
  for (const auto& [flag, value] : script_flags(names, job.command.arguments)) {
    const auto count = count_in(value);
    if (count < 1 || std::cmp_greater(count, most)) continue;
    job.flags[setting] = std::to_string(count);
    job.names[setting] = flag;
  }
}

// What a script makes of its own flags can't be known, but with these it hardly runs alone.
void note_own_rendezvous(Job& job) {
  const auto note = [&](const std::string& flag) {
    job.problems.push_back(
        {.flaw = Flaw::not_understood,
         .setting = "The script's " + flag,
         .value = "given",
         .detail = "the script may use it to connect to other machines, but only this machine was tested",
         .advice = "Give ddpdoctor the same settings before the job's command, as in: --master HOST:PORT --nnodes N."});
  };
  const auto& arguments = job.command.arguments;
  for (const auto& [flag, value] :
       script_flags("dist_url init_method master_addr master_address master_ip", arguments)) {
    const auto start = value.find("://");
    const auto host = parse_host_port(start == std::string::npos ? value : value.substr(start + 3)).host;
    if (!value.starts_with("env:") && !names_loopback(host)) return note(flag);
  }
  for (const auto& [flag, value] : script_flags("nodes n_nodes num_machines node_rank machine_rank rank", arguments)) {
    // A plain --rank is as often LoRA's.
    const bool is_of_the_group = flag != "--rank" || !script_flags("world_size", arguments).empty();
    if (is_of_the_group && count_in(value) > (flag.ends_with("rank") ? 0 : 1)) return note(flag);
  }
}

// Under sbatch and srun, Lightning starts no ranks, and refuses a count that is not Slurm's.
void note_other_count_than_slurms(Job& job, const Environment& environment) {
  const auto tasks = value_of(environment, "SLURM_NTASKS_PER_NODE");
  if (tasks.empty() || is_one_of<std::string>(value_of(environment, "SLURM_JOB_NAME"), {"bash", "interactive"})) return;
  for (const auto& [flag, value] : script_flags("devices trainer.devices", job.command.arguments)) {
    if (count_in(value) < 1 || count_in(value) == count_in(tasks)) continue;
    job.problems.push_back(
        {.flaw = Flaw::not_understood,
         .setting = "The script's " + flag,
         .value = std::to_string(count_in(value)),
         .detail = "Slurm starts " + shown(tasks) + " on each node, and Lightning requires the two counts to match",
         .advice = "Give Slurm's --ntasks-per-node the same count."});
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
  note_other_count_than_slurms(job, environment);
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
    note_own_rendezvous(job);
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
    job = {.command = job.command, .set_by_command = job.set_by_command, .problems = job.problems};
    return;
  }
  job.flags["--node-rank"] = "0";
  job.names["--node-rank"] = "NODE_RANK";
}

}  // namespace ddpdoctor
