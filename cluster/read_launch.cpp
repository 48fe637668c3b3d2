#include "cluster/read_launch.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "cluster/torchrun.h"
#include "cluster/url.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

enum class Style : std::uint8_t { alone, assigned, ranks, scheduled, torchrun };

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

Style style_of(const Settings& settings, bool is_placed) {
  const auto torchrun_flag = any_flag(settings,
                                      "--node-rank --master-addr --master-port --rdzv-backend --rdzv-endpoint "
                                      "--rdzv-id --rdzv-conf --local-addr --standalone");
  const auto size_flag = any_flag(settings, "--nnodes --nproc-per-node");
  const auto rank_flag = any_flag(settings, "--rank --world-size");
  const auto own_flag = any_flag(settings, "--master --init-method");
  const auto refuse_both = [](const std::string& one, const std::string& other) {
    if (one.empty() || other.empty()) return;
    throw UsageError(fmt::format("{} and {} belong to different ways of launching; give those of one", one, other));
  };
  refuse_both(rank_flag, size_flag);
  refuse_both(rank_flag, any_flag(settings, "--node-rank --rdzv-backend --rdzv-endpoint --standalone"));
  refuse_both(any_flag(settings, "--master"), torchrun_flag);

  if (!rank_flag.empty()) return Style::ranks;
  if (!torchrun_flag.empty()) return Style::torchrun;
  if (!size_flag.empty()) return own_flag.empty() ? Style::torchrun : Style::assigned;
  const bool has_rank = any_variable(settings, "RANK") && any_variable(settings, "WORLD_SIZE");
  // A batch script often exports WORLD_SIZE and the master, and leaves the rank to srun.
  const bool is_scheduled = is_placed && !any_variable(settings, "RANK");
  if (is_scheduled && !own_flag.empty()) return Style::scheduled;
  if (settings.has_flag("--master")) return has_rank ? Style::ranks : Style::assigned;
  // A worker inherits its agent's PET_ variables, which are not about it.
  if (!own_flag.empty() || (has_rank && any_variable(settings, "TORCHELASTIC_RUN_ID"))) return Style::ranks;
  if (any_variable(settings,
                   "PET_NNODES PET_NPROC_PER_NODE PET_NODE_RANK PET_MASTER_ADDR PET_MASTER_PORT PET_RDZV_BACKEND "
                   "PET_RDZV_ENDPOINT PET_STANDALONE")) {
    return Style::torchrun;
  }
  if (is_scheduled) return Style::scheduled;
  return any_variable(settings, "RANK WORLD_SIZE MASTER_ADDR MASTER_PORT") ? Style::ranks : Style::alone;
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

void read_scheduled_rank(Settings& settings, const Placement& placement, const Host& host, Launch& launch) {
  const auto rank = settings.find("", placement.rank_variable);
  const auto size = settings.find("", placement.size_variable);
  launch.launcher = Launcher::ranks;
  launch.starter = placement.starter;
  launch.index = {settings.index(rank), rank.name};
  launch.count = {settings.count(size), size.name};
  launch.node_list = placement.node_list;
  // One task a node is there to start a rank for each GPU.
  if (placement.is_alone_on_node) launch.local_ranks = std::clamp(host.gpus, 1, limits::ranks_a_node);
  launch.local_rank = placement.local_rank;
}

// Neither Slurm nor MPI gives a master, so a job's script sets it as these do.
Environment with_master(Environment environment, const Placement& placement, bool needs_host,
                        const FindFirstHost& find_first_host) {
  if (environment["MASTER_PORT"].empty()) environment["MASTER_PORT"] = std::to_string(placement.port);
  auto& host = environment["MASTER_ADDR"];
  if (!needs_host) return environment;
  if (host.empty() && placement.is_on_one_node) host = IpAddress::loopback().text();
  if (host.empty() && find_first_host) host = find_first_host(placement);
  if (host.empty()) host = placement.first_host;
  return environment;
}

}  // namespace

Launch read_launch(const JobFlags& flags, const Environment& environment, const Host& host,
                   const FindFirstHost& find_first_host) {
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
  const auto placement = read_placement(environment);
  const auto style = style_of(settings, placement.has_value());
  const auto method = read_init_method(settings, launch);
  switch (style) {
    case Style::alone:
      launch.count.value = 1;
      launch.local_ranks = host.gpus > 0 ? std::min(host.gpus, limits::ranks_a_node) : 2;
      launch.host.value = IpAddress::loopback().text();
      launch.port.value = default_master_port;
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
      read_master(settings, method, launch);
      break;
    case Style::scheduled: {
      read_scheduled_rank(settings, *placement, host, launch);
      const bool needs_host = method.scheme != "tcp" && !settings.has_flag("--master");
      const auto completed = with_master(environment, *placement, needs_host, find_first_host);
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
  return launch;
}

}  // namespace ddpdoctor
