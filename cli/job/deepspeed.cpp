// deepspeed, which picks hosts and GPUs from a host file and starts a launcher of its own on each, by pdsh.
#include <numeric>

#include <fmt/format.h>

#include "cli/job/readers.h"
#include "cluster/launch/python_text.h"
#include "cluster/launch/url.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/crypto.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

// The shell commands that come before each host's launcher. They may hold secrets, so they are on no command line.
constexpr std::string_view setup_variable = "DDPDOCTOR_SETUP";

const FlagSyntax& deepspeed_syntax() {
  static const FlagSyntax syntax{
      .launcher = "deepspeed",
      .switches =
          "--module --no_python --no_local_rank --no_ssh --no_ssh_check --force_multi --save_pid "
          "--bind_cores_to_rank --quiet",
      .with_values =
          "--hostfile --include --exclude --num_nodes --num_gpus --master_port --master_addr --node_rank "
          "--launcher --launcher_args --enable_each_rank_log --autotuning --bind_core_list --ssh_port "
          "--venv_script --log_level",
      .aliases = {{"-H", "--hostfile"},
                  {"-i", "--include"},
                  {"-e", "--exclude"},
                  {"-q", "--quiet"},
                  {"--num_accelerators", "--num_gpus"}}};
  return syntax;
}

std::string option_text(const Changes& options, const std::string& flag) {
  return options.contains(flag) ? options.at(flag).value_or("") : "";
}

std::vector<int> first_slots(int count) {
  std::vector<int> slots(static_cast<std::size_t>(std::clamp(count, 1, limits::ranks_a_node)));
  std::iota(slots.begin(), slots.end(), 0);
  return slots;
}

// "n1@n2:0,2". A host with no slots after it stands for all of its own.
void apply_filter(const std::string& flag, const std::string& filter, std::vector<SlottedHost>& hosts) {
  std::map<std::string, std::set<int>> named;
  for (const auto& entry : split(filter, '@')) {
    const auto parts = split(entry, ':');
    const auto* host = first_where(hosts, [&](const SlottedHost& each) { return each.name == parts[0]; });
    if (host == nullptr || parts.size() > 2) refuse(flag, filter, shown(parts[0]) + " is not among DeepSpeed's hosts");
    auto& slots = named[host->name];
    for (const auto& slot : parts.size() == 2 ? split(parts[1], ',') : Strings{}) {
      if (!contains(host->slots, python_int(slot)))
        refuse(flag, filter, fmt::format("{} has no slot {}", host->name, shown(slot)));
      slots.insert(static_cast<int>(python_int(slot).value_or(0)));
    }
  }
  for (auto& host : hosts) {
    const auto own = named.find(host.name);
    std::erase_if(host.slots, [&](int slot) {
      return (own != named.end() && (own->second.empty() || own->second.contains(slot))) == (flag == "--exclude");
    });
  }
  std::erase_if(hosts, [](const SlottedHost& host) { return host.slots.empty(); });
  if (hosts.empty()) refuse(flag, filter, "it leaves no slot to run on");
}

void select_hosts(const Changes& options, std::vector<SlottedHost>& hosts) {
  const auto nodes = whole_number(options, "--num_nodes", -1, limits::members).value_or(-1);
  const auto gpus = whole_number(options, "--num_gpus", -1, limits::ranks_a_node).value_or(-1);
  const auto filters =
      those(words("--include --exclude"), [&](const auto& flag) { return !option_text(options, flag).empty(); });
  if (filters.size() + (nodes >= 0 || gpus >= 0 ? 1 : 0) > 1)
    throw UsageError("deepspeed takes --include, or --exclude, or --num_nodes and --num_gpus, but no two of these");
  for (const auto& flag : filters) apply_filter(flag, option_text(options, flag), hosts);
  if (nodes > 0) hosts.resize(std::min(hosts.size(), static_cast<std::size_t>(nodes)));
  for (auto& host : hosts) {
    if (gpus > 0) host.slots = first_slots(gpus);
  }
}

void take_slots(const SlottedHost& host, Job& job) {
  job.style = Style::nodes;
  job.flags["--nproc-per-node"] = std::to_string(host.slots.size());
  change_process_environment({{"CUDA_VISIBLE_DEVICES", fmt::to_string(fmt::join(host.slots, ","))}});
}

void run_without_hostfile(const Changes& options, Job& job, const Reading& reading) {
  if (whole_number(options, "--num_nodes", -1, limits::members) > 1)
    refuse("--num_nodes", option_text(options, "--num_nodes"),
           "deepspeed has no host file in which to find that many nodes");
  const bool chooses_gpus = std::ranges::any_of(words("--include --exclude --num_gpus"),
                                                [&](const auto& flag) { return options.contains(flag); });
  if (chooses_gpus && !value_of(process_environment(), "CUDA_VISIBLE_DEVICES").empty())
    change_process_environment({{"CUDA_VISIBLE_DEVICES", std::nullopt}});
  const int gpus = reading.count_gpus();
  // Without GPUs it has a slot for each NUMA node, and the rehearsal will show whether those are enough.
  std::vector<SlottedHost> hosts{
      {.name = "localhost",
       .slots = first_slots(gpus == 0 && options.contains("--include") ? limits::ranks_a_node : gpus)}};
  select_hosts(options, hosts);
  job.style = Style::nodes;
  job.flags["--nproc-per-node"] = std::to_string(hosts.front().slots.size());
  if (chooses_gpus && gpus > 0) take_slots(hosts.front(), job);
  job.flags.insert({{"--nnodes", "1"}, {"--node-rank", "0"}});
  job.flags["--master-addr"] = IpAddress::loopback().text();
}

void fan_out(const Changes& options, std::vector<SlottedHost> hosts, Environment variables, Job& job,
             Instant deadline) {
  auto& command = job.command;
  if (const auto launcher = lower_case(option_text(options, "--launcher")); !launcher.empty() && launcher != "pdsh") {
    refuse("--launcher", launcher,
           "ddpdoctor can check only DeepSpeed's pdsh launcher. Run: ddpdoctor check --hostfile FILE python " +
               shell_word(command.script));
  }
  if (command.python.empty())
    throw UsageError("the command can't be started here: " +
                     (command.error.empty() ? "its program did not answer in time" : command.error));
  if (!option_text(options, "--launcher_args").empty()) {
    job.problems.push_back({.flaw = Flaw::not_understood,
                            .setting = "--launcher_args",
                            .value = "given",
                            .detail = "with it, pdsh may log in differently from the way that ddpdoctor tested",
                            .advice = "Put such settings in ssh's configuration, which both read."});
  }
  const auto environment = process_environment();
  if (find_program("pdsh", environment, command.folder).empty()) {
    job.file_problems.push_back({FileFlaw::absent, "pdsh",
                                 "is not installed here, and DeepSpeed starts the nodes with it",
                                 "Install pdsh, or start deepspeed on each node with --no_ssh and --node_rank."});
  }
  note_unquoted_arguments(job, deadline);
  const auto exports = read_deepspeed_variables(job, variables, deadline);
  for (const auto& [name, value] : environment) {
    const auto starts = words("NCCL PYTHON MV2 UCX MLFLOW");
    if (std::ranges::any_of(starts, [&name = name](const auto& start) { return name.starts_with(start); }))
      variables[name] = value;
  }
  variables["PYTHONPATH"] = python_path_with(command.folder);
  const auto script = option_text(options, "--venv_script");
  variables[std::string(setup_variable)] =
      (script.empty() ? "" : fmt::format("cd; source {}; cd - > /dev/null; ", script)) + exports;

  job.hosts = {.port = static_cast<Port>(std::stoi(job.flags["--master-port"])), .folder = command.folder};
  for (const auto& [name, value] : variables) job.hosts->variables.push_back(fmt::format("{}={}", name, value));
  const auto ssh_port = whole_number(options, "--ssh_port", 1, UINT16_MAX);
  for (const auto& host : hosts)
    job.hosts->hosts.push_back({.name = host.name, .user = host.user, .ssh_port = ssh_port});
  job.fleet = std::move(hosts);
}

// As DeepSpeed hands it to each host's launcher.
std::string world_info(const std::vector<SlottedHost>& hosts) {
  Strings entries;
  for (const auto& host : hosts)
    entries.push_back(fmt::format(R"("{}": [{}])", host.name, fmt::join(host.slots, ", ")));
  return to_base64("{" + join(entries, ", ") + "}");
}

}  // namespace

std::string python_path_with(const std::string& folder) {
  const auto path = value_of(process_environment(), "PYTHONPATH");
  return path.empty() ? folder : folder + ":" + path;
}

void follow_deepspeed(Job& job, const Changes& options, Environment variables, const Reading& reading) {
  job.names.insert({{"--node-rank", "--node_rank"},
                    {"--nnodes", "--num_nodes"},
                    {"--master-addr", "--master_addr"},
                    {"--master-port", "--master_port"}});
  job.flags["--master-port"] =
      std::to_string(whole_number(options, "--master_port", 1, UINT16_MAX).value_or(default_master_port));
  if (const auto master = option_text(options, "--master_addr"); !master.empty()) {
    if (!is_host(master)) refuse(job.names["--master-addr"], master, "expected a host name or address");
    job.flags["--master-addr"] = master;
  }
  const auto path =
      job.command.absolute(options.contains("--hostfile") ? option_text(options, "--hostfile") : "/job/hostfile");
  if (!is_regular_file(path)) {
    if (options.contains("--hostfile")) {
      job.file_problems.push_back({FileFlaw::passed_over, path,
                                   "is not a file, so DeepSpeed will run on this machine alone",
                                   "Correct the path of the host file, or leave it out if one machine is meant."});
    }
    return run_without_hostfile(options, job, reading);
  }
  auto hosts = read_deepspeed_hosts(path, job, reading.deadline);
  select_hosts(options, hosts);
  const bool starts_each_itself = options.contains("--no_ssh");
  if (!starts_each_itself && (hosts.size() > 1 || options.contains("--force_multi")))
    return fan_out(options, std::move(hosts), std::move(variables), job, reading.deadline);
  const auto last = static_cast<int>(hosts.size()) - 1;
  const auto index = starts_each_itself ? whole_number(options, "--node_rank", 0, last) : 0;
  if (!index) throw UsageError("with --no_ssh, deepspeed needs --node_rank");
  take_slots(hosts[static_cast<std::size_t>(*index)], job);
  job.flags.insert({{"--nnodes", std::to_string(hosts.size())},
                    {"--node-rank", std::to_string(*index)},
                    {"--master-addr", hosts.front().name}});
}

void read_deepspeed_command(Job& job, const Reading& reading) {
  auto& command = job.command;
  take_launcher_flags(deepspeed_syntax(), command);
  if (command.options.contains("--autotuning"))
    throw UsageError("ddpdoctor can't check a job with --autotuning; leave it out");
  for (const auto* flag : {"--save_pid", "--enable_each_rank_log"}) command.options.erase(flag);
  if (command.options.contains("--hostfile"))
    command.options["--hostfile"] = command.absolute(option_text(command.options, "--hostfile"));
  follow_deepspeed(job, Changes(command.options), {}, reading);
}

// Each host rehearses the launcher that pdsh would start there. DeepSpeed's own way to stop those is pkill, which could
// hit a live job.
void take_place_in_fleet(Job& job, const Arguments& arguments, Instant deadline) {
  const auto& place = arguments.place.value();
  auto& command = job.command;
  const auto own = std::ranges::find(job.fleet, place.listed_as, &SlottedHost::name);
  if (own == job.fleet.end()) throw UsageError("this host is not in the host file");
  if (!job.flags.contains("--master-addr") && place.first_address.empty())
    throw UsageError("`hostname -I` gives no address on the first host, so deepspeed needs --master_addr");
  job.flags.insert({{"--node-rank", std::to_string(place.index)}, {"--master-addr", place.first_address}});
  command.wrapper = {"bash", "-c", fmt::format(R"(eval "${0}"; unset {0}; exec "$@")", setup_variable), "bash"};
  command.installs_first = false;
  command.program = command.python;
  command.is_interpreter = true;
  command.python_flags = {"-u"};
  command.launcher = {"-m", "deepspeed.launcher.launch"};
  command.options = {{"--world_info", world_info(job.fleet)},
                     {"--node_rank", std::to_string(own - job.fleet.begin())},
                     {"--master_addr", job.flags["--master-addr"]},
                     {"--master_port", job.flags["--master-port"]}};
  command.options_for = {{job.names["--master-addr"], "--master_addr"}, {job.names["--master-port"], "--master_port"}};
  enter_surroundings(command, deadline);
  take_slots(*own, job);
}

}  // namespace ddpdoctor
