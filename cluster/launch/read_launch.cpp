#include "cluster/launch/read_launch.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "cluster/launch/torchrun.h"
#include "cluster/launch/url.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view rendezvous_flags =
    "--node-rank --rdzv-backend --rdzv-endpoint --rdzv-id --rdzv-conf --local-addr --standalone";

// The first flag of `flags` that was given, or an empty string.
std::string any_flag(const Settings& settings, std::string_view flags) {
  const auto names = words(flags);
  const auto* given = first_where(names, [&](const std::string& flag) { return settings.has_flag(flag); });
  return given != nullptr ? *given : "";
}

bool any_variable(const Settings& settings, std::string_view variables) {
  return std::ranges::any_of(words(variables),
                             [&](const std::string& name) { return !settings.variable(name).empty(); });
}

// The first of these options of torchrun's that is given as a flag or a variable, or an empty string.
std::string any_option(const Settings& settings, std::string_view flags) {
  for (const auto& flag : words(flags)) {
    if (const auto text = settings.find(flag, variable_for(flag)); settings.is_given(text)) return text.name;
  }
  return "";
}

void refuse_mixed_styles(const Settings& settings) {
  const auto refuse_both = [&](std::string_view these, std::string_view those) {
    const auto [one, other] = std::pair(any_flag(settings, these), any_flag(settings, those));
    if (one.empty() || other.empty()) return;
    throw UsageError(fmt::format("{} and {} belong to different ways of launching; give those of one", one, other));
  };
  refuse_both("--rank --world-size", "--nnodes --nproc-per-node");
  refuse_both("--rank --world-size", rendezvous_flags);
  refuse_both("--master", rendezvous_flags);
  refuse_both("--master", "--master-addr --master-port");
}

// Whether who meets whom is left to the launcher that started this doctor.
bool leaves_group_open(const Settings& settings, Subject subject) {
  if (!any_flag(settings, "--master --init-method").empty())
    return !settings.has_flag("--nnodes") && any_flag(settings, rendezvous_flags).empty();
  return any_option(settings, rendezvous_flags).empty() &&
         !any_variable(settings, "PET_NNODES PET_MASTER_ADDR PET_MASTER_PORT") &&
         (subject == Subject::nodes || !settings.has_flag("--nnodes"));
}

bool numbers_only_nodes(const Settings& settings) {
  return any_variable(settings, "NODE_RANK GROUP_RANK") && !any_variable(settings, "RANK");
}

Style style_of(const Settings& settings, bool is_placed, Subject subject) {
  if (!any_flag(settings, "--rank --world-size").empty()) return Style::ranks;
  const bool has_rank = any_variable(settings, "RANK") && any_variable(settings, "WORLD_SIZE");
  const bool has_own_flag = !any_flag(settings, "--master --init-method").empty();
  if (leaves_group_open(settings, subject)) {
    // A batch script often exports WORLD_SIZE and the master, and leaves the rank to srun.
    if (is_placed && !any_variable(settings, "RANK")) return Style::scheduled;
    const bool has_peers = has_rank && trim(settings.variable("WORLD_SIZE")) != "1";
    if (has_peers && subject == Subject::nodes && settings.has_flag("--nproc-per-node") &&
        !settings.has_flag("--nnodes"))
      return Style::ranks;
  }
  if (!any_flag(settings, rendezvous_flags).empty() || !any_flag(settings, "--master-addr --master-port").empty())
    return Style::torchrun;
  if (!any_flag(settings, "--nnodes --nproc-per-node").empty()) return has_own_flag ? Style::assigned : Style::torchrun;
  if (settings.has_flag("--master")) return has_rank ? Style::ranks : Style::assigned;
  // A worker inherits its agent's PET_ variables, which are not about it.
  if (has_own_flag || (has_rank && any_variable(settings, "TORCHELASTIC_RUN_ID"))) return Style::ranks;
  if (any_variable(settings,
                   "PET_NNODES PET_NPROC_PER_NODE PET_NODE_RANK PET_MASTER_ADDR PET_MASTER_PORT PET_RDZV_BACKEND "
                   "PET_RDZV_ENDPOINT PET_STANDALONE")) {
    return Style::torchrun;
  }
  if (is_placed && !any_variable(settings, "RANK")) return Style::scheduled;
  if (numbers_only_nodes(settings)) return Style::nodes;
  if (any_variable(settings, "RANK WORLD_SIZE MASTER_ADDR MASTER_PORT")) return Style::ranks;
  // With nothing else to go by, even an empty variable shows that torchrun is meant.
  const bool has_option = !any_option(settings, rendezvous_flags).empty() ||
                          !any_option(settings, "--nnodes --nproc-per-node --master-addr --master-port").empty();
  return has_option ? Style::torchrun : Style::alone;
}

// The URL that the check goes on with: the user's, its repair, or one with no scheme.
InitMethod read_init_method(const Settings& settings, Launch& launch) {
  if (!settings.has_flag("--init-method")) return {.scheme = "env"};
  launch.init_method = settings.find("--init-method", "").value;
  auto method = parse_init_method(launch.init_method);
  if (method.error.empty()) return method;
  const auto repaired = repaired_init_method(launch.init_method);
  launch.problems.push_back({Flaw::bad_url, "--init-method", launch.init_method, method.error, repaired});
  if (!repaired) return {};
  launch.init_method = *repaired;
  return parse_init_method(*repaired);
}

void read_master(Settings& settings, const InitMethod& method, Launch& launch) {
  HostPort from_flag;
  if (settings.has_flag("--master")) {
    const auto text = settings.find("--master", "");
    from_flag = parse_host_port(text.value);
    if (from_flag.port == 0) from_flag.error = "\"0\" is not a port number from 1 to 65535";
    if (!from_flag.error.empty()) throw UsageError("--master: " + from_flag.error);
  }
  launch.store_file = method.path;
  if (method.scheme == "tcp") {
    launch.host = {method.host, "--init-method"};
    launch.port = {method.port, "--init-method"};
    if (method.port == 0 && launch.count.value != 1) {
      launch.problems.push_back({Flaw::bad_url, "--init-method", launch.init_method, "other ranks can't know port 0"});
    }
    return;
  }
  const bool required = method.scheme == "env" && from_flag.host.empty();
  const auto read = [&](const std::string& flag, const std::string& name) {
    return required ? settings.require(flag, name) : settings.find(flag, name);
  };
  if (from_flag.host.empty()) {
    const auto host = read("--master-addr", "MASTER_ADDR");
    launch.host = {settings.host(host), host.name};
  } else {
    launch.host = {from_flag.host, "--master"};
  }
  if (from_flag.port) {
    launch.port = {*from_flag.port, "--master"};
    return;
  }
  const auto port = read("--master-port", "MASTER_PORT");
  if (port.value == "0" && launch.count.value == 1) return;  // any free port does for one rank
  launch.port = {settings.port(port).value_or(default_master_port), port.name};
  for (auto& problem : launch.problems) {
    if (problem.setting == port.name && !problem.used_instead) problem.used_instead = std::to_string(launch.port.value);
  }
}

void read_rank(Settings& settings, const InitMethod& method, Launch& launch) {
  const auto read = [&](const std::string& key, const std::string& flag, const std::string& name) {
    if (method.query.contains(key) && !settings.has_flag(flag)) return Settings::Text{method.query.at(key), "?" + key};
    return method.scheme.empty() ? settings.find(flag, name) : settings.require(flag, name);
  };
  if ((method.query.contains("rank") || method.query.contains("world_size")) &&
      !any_flag(settings, "--rank --world-size").empty()) {
    const auto url = launch.init_method;
    const bool flags_suffice = settings.has_flag("--rank") && settings.has_flag("--world-size");
    if (flags_suffice) launch.init_method.resize(url.find('?'));
    launch.problems.push_back({Flaw::bad_url, "--init-method", url,
                               "a rank or world size can be given in the URL or as an argument, but not in both ways",
                               flags_suffice ? std::optional(launch.init_method) : std::nullopt});
  }
  const auto rank = read("rank", "--rank", "RANK");
  const auto world_size = read("world_size", "--world-size", "WORLD_SIZE");
  launch.launcher = Launcher::ranks;
  launch.index = {settings.index(rank), rank.name};
  launch.count = {settings.count(world_size), world_size.name};
  if (const auto local = parse_integer(settings.variable("LOCAL_RANK")); local && std::in_range<int>(*local)) {
    launch.local_rank = static_cast<int>(*local);
  }
  launch.under_agent = !settings.variable("TORCHELASTIC_RUN_ID").empty();
  launch.agent_store = settings.variable("TORCHELASTIC_USE_AGENT_STORE") == "True";
}

// Each node starts its own ranks. Lightning and mp.spawn have the counts in the script.
void read_numbered_node(Settings& settings, const Host& host, Launch& launch) {
  const auto rank = settings.find("--node-rank", any_variable(settings, "NODE_RANK") ? "NODE_RANK" : "GROUP_RANK");
  launch.launcher = Launcher::nodes;
  launch.index = {settings.index(rank), rank.name};
  launch.local_ranks = std::clamp(host.gpus, 1, limits::ranks_a_node);
  launch.count.name = "num_nodes";
  if (settings.has_flag("--nproc-per-node")) read_ranks_a_node(settings, host, launch);
  if (settings.has_flag("--nnodes")) return read_node_count(settings, launch);
  const auto size = parse_integer(trim(settings.variable("WORLD_SIZE"))).value_or(0);
  if (size > 0 && size <= limits::job_ranks) launch.world_size = static_cast<int>(size);
  if (size == 1) launch.count.value = 1;
}

void read_task(Settings& settings, const Placement& placement, const Host& host, Launch& launch) {
  const auto& launcher = placement.launcher;
  const std::string size_name(launcher.size.empty() ? "The number of tasks" : launcher.size);
  launch.launcher = Launcher::ranks;
  launch.started_by = placement.started_by;
  launch.task_launcher = launcher.name;
  launch.index = {placement.rank, std::string(launcher.rank)};
  launch.count = {settings.count({std::to_string(*placement.size), size_name}), size_name};
  launch.node_list = placement.node_list;
  launch.local_rank = placement.local_rank;
  // One task a node is there to start a rank for each GPU.
  if (placement.is_alone_on_node()) launch.local_ranks = std::clamp(host.gpus, 1, limits::ranks_a_node);
  read_ranks_a_node(settings, host, launch);
  if (!settings.has_flag("--nnodes")) return;
  Launch stated;
  read_node_count(settings, stated);
  const int most = stated.count.value.value_or(1);
  const int least = stated.least_count.value_or(most);
  if (least > *placement.size || (placement.is_alone_on_node() && most < *placement.size)) {
    settings.reject(
        settings.find("--nnodes", ""),
        fmt::format("{} started {} tasks; leave out this setting to use that count", launcher.name, *placement.size));
  }
}

// No launcher of tasks gives a master, so a job's script sets it as these do.
Environment with_master(Environment environment, const Placement& placement, bool needs_host) {
  if (environment["MASTER_PORT"].empty()) environment["MASTER_PORT"] = std::to_string(placement.port);
  auto& host = environment["MASTER_ADDR"];
  if (needs_host && host.empty())
    host = placement.is_on_one_node() ? IpAddress::loopback().text() : placement.first_host;
  return environment;
}

// A task whose settings make it a group by itself shows nothing about the ways between the launcher's nodes.
void note_lone_task(const Settings& settings, const Placement& placement, Launch& launch) {
  const bool is_lone = launch.under_agent ? settings.variable("GROUP_WORLD_SIZE") == "1" : launch.count.value == 1;
  if (!is_lone || placement.is_on_one_node()) return;
  const auto& launcher = placement.launcher;
  LaunchProblem problem{
      .flaw = Flaw::not_understood, .setting = std::string(launcher.rank), .value = std::to_string(placement.rank)};
  if (placement.size) {
    problem.detail = fmt::format("{} started {} tasks, but with these settings each is tested by itself", launcher.name,
                                 *placement.size);
    problem.advice =
        "To test them together, leave out what makes a job of one node, such as --standalone, or give "
        "--nnodes and a master. To test one node, start one task.";
  } else {
    problem.detail =
        fmt::format("{} doesn't say how many tasks it started, so each is tested by itself", launcher.name);
    problem.advice = "Start one task on each node, and give --master HOST and --nnodes N.";
  }
  launch.problems.push_back(std::move(problem));
}

// With these, the job's ranks talk through something that the doctor doesn't run.
void note_other_transports(const Settings& settings, Launch& launch) {
  const auto note = [&](const std::string& variable, std::string_view values, std::string_view what) {
    const auto value = settings.variable(variable);
    if (!contains(words(values), value)) return;
    launch.problems.push_back(
        {.flaw = Flaw::not_understood,
         .setting = variable,
         .value = value,
         .detail = fmt::format("the job then uses {}, which was not tested", what),
         .advice = "Unset it, unless the job needs it. Then only a real run can show that it works."});
  };
  note("TORCH_DISTRIBUTED_USE_TORCHCOMMS", "1", "the back ends of torchcomms");
  note("GLOO_DEVICE_TRANSPORT", "TCP_TLS IBVERBS", "a transport of Gloo's that only some builds of PyTorch have");
}

}  // namespace

Launch read_launch(const JobFlags& flags, const Environment& environment, const Host& host,
                   const AskLauncher& ask_launcher, Subject subject, std::optional<Style> known_style) {
  Launch launch;
  Settings settings(flags, environment, launch);
  for (const auto& name : reported_variables()) {
    if (environment.contains(name)) launch.variables[name] = settings.find("", name).value;
  }
  if (settings.has_flag("--backend")) launch.backend = settings.find("--backend", "").value;
  if (settings.has_flag("--device")) launch.device = settings.find("--device", "").value;
  launch.python = settings.find("--python", "").value;
  launch.nccl_library = settings.find("--nccl-lib", "").value;

  for (const auto* name : {"DDPDOCTOR_NODE_NAME", "SLURMD_NODENAME"}) {
    if (launch.listed_as.empty()) launch.listed_as = settings.find("", name).value;
  }
  refuse_mixed_styles(settings);
  const auto method = read_init_method(settings, launch);
  const bool needs_host = method.scheme != "tcp" && any_flag(settings, "--master --master-addr").empty();
  auto placement = read_placement(environment);
  if (placement && ask_launcher) {
    const bool lacks_host = needs_host && !any_variable(settings, "MASTER_ADDR") && !placement->is_on_one_node() &&
                            !known_style && style_of(settings, true, subject) == Style::scheduled;
    if (lacks_host || !placement->size) ask_launcher(*placement);
    if (placement->size == 1) placement.reset();
  }
  const auto style = known_style.value_or(style_of(settings, placement && placement->size, subject));
  switch (style) {
    case Style::alone:
      launch.count.value = 1;
      launch.local_ranks = host.gpus > 0 ? std::min(host.gpus, limits::ranks_a_node) : 2;
      launch.host.value = IpAddress::loopback().text();
      launch.port.value = default_master_port;
      if (settings.has_flag("--nproc-per-node")) read_ranks_a_node(settings, host, launch);
      if (const auto port = settings.find("--master-port", ""); settings.is_given(port))
        launch.port = {settings.port(port).value_or(default_master_port), port.name};
      break;
    case Style::nodes:
      read_numbered_node(settings, host, launch);
      read_master(settings, method, launch);
      break;
    case Style::assigned:
      launch.launcher = Launcher::assigned;
      launch.local_ranks = std::clamp(host.gpus, 1, limits::ranks_a_node);
      read_node_count(settings, launch);
      read_ranks_a_node(settings, host, launch);
      read_master(settings, method, launch);
      break;
    case Style::ranks:
      read_rank(settings, method, launch);
      if (settings.has_flag("--nproc-per-node")) read_ranks_a_node(settings, host, launch);
      read_master(settings, method, launch);
      break;
    case Style::scheduled: {
      read_task(settings, *placement, host, launch);
      const auto completed = with_master(environment, *placement, needs_host);
      Settings with_defaults(flags, completed, launch);
      read_master(with_defaults, method, launch);
      break;
    }
    case Style::torchrun:
      if (is_one_of<std::string>(method.scheme, {"tcp", "file"})) {
        throw UsageError(
            "--init-method must be env:// with torchrun's flags; to check that URL, put "
            "`--no-python ddpdoctor check --init-method URL` after torchrun's own flags");
      }
      read_torchrun(settings, host, launch);
      break;
  }
  // A job that torchrun doesn't start has no use for its variables.
  const Environment none;
  Settings for_torchrun(flags, style == Style::torchrun || style == Style::alone ? environment : none, launch);
  check_other_options(for_torchrun);
  if (placement) note_lone_task(settings, *placement, launch);
  if (subject == Subject::launch) note_other_transports(settings, launch);
  return launch;
}

}  // namespace ddpdoctor
