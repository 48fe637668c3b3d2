#include "cluster/torchrun.h"

#include <algorithm>

#include <fmt/format.h>

#include "cluster/url.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

constexpr Port default_c10d_port = 29400;

std::map<std::string, std::string> read_rdzv_conf(Settings& settings, Launch& launch) {
  launch.rdzv_conf = settings.find("--rdzv-conf", "PET_RDZV_CONF");
  std::map<std::string, std::string> conf;
  if (trim(launch.rdzv_conf.value).empty()) return conf;
  for (const std::string_view pair : split(launch.rdzv_conf.value, ',')) {
    const auto equals = std::min(pair.find('='), pair.size());
    const auto key = trim(pair.substr(0, equals));
    const auto value = trim(pair.substr(std::min(equals + 1, pair.size())));
    if (key.empty() || value.empty()) {
      settings.reject(launch.rdzv_conf, "expected KEY=VALUE pairs separated by commas");
      return {};
    }
    conf[std::string(key)] = lower_case(value);
  }
  if (conf.contains("is_host")) {
    if (contains(words("1 true t yes y"), conf["is_host"])) launch.is_host = true;
    if (contains(words("0 false f no n"), conf["is_host"])) launch.is_host = false;
    if (!launch.is_host) settings.reject(launch.rdzv_conf, "is_host must be 1 or 0");
  }
  return conf;
}

void read_endpoint(Settings& settings, const Settings::Text& endpoint, Launch& launch) {
  const bool is_static = launch.launcher == Launcher::torchrun_static;
  const auto parsed = parse_host_port(trim(endpoint.value).empty() ? "localhost" : trim(endpoint.value));
  if (!parsed.error.empty()) return settings.reject(endpoint, parsed.error);
  launch.host = {parsed.host, endpoint.name};
  launch.port = {parsed.port.value_or(is_static ? default_master_port : default_c10d_port), endpoint.name};
  const auto note = [&](const std::string& why) {
    launch.port.value = is_static ? default_master_port : default_c10d_port;
    launch.problems.push_back({Flaw::bad_url, endpoint.name, endpoint.value, why, launch.master()});
  };
  if (is_static && !parsed.port) note("the static rendezvous needs a port in it");
  if (parsed.port == 0 && launch.count.value != 1) note("port 0 is any free port, which other nodes can't know");
}

void read_static_master(Settings& settings, Launch& launch) {
  const auto address = settings.find("--master-addr", "PET_MASTER_ADDR");
  const auto port = settings.find("--master-port", "PET_MASTER_PORT");
  // torchrun reads "ADDRESS:PORT" as an endpoint, so an IPv6 address may have brackets.
  auto bare = address;
  if (bare.value.starts_with('[') && bare.value.ends_with(']'))
    bare.value = bare.value.substr(1, bare.value.size() - 2);
  const bool defaulted = address.value.empty() && !settings.has_flag("--master-addr");
  launch.host = {defaulted ? IpAddress::loopback().text() : settings.host(bare), address.name};
  launch.port = {settings.port(port).value_or(default_master_port), port.name};
}

bool read_backend_is_c10d(Settings& settings, Launch& launch) {
  auto backend = settings.find("--rdzv-backend", "PET_RDZV_BACKEND");
  if (backend.value.starts_with("etcd")) {
    throw UsageError(fmt::format("{} {}: only static and c10d can be checked; to test the hosts, give --master HOST",
                                 backend.name, shown(backend.value)));
  }
  if (!is_one_of<std::string>(backend.value, {"", "static", "c10d"})) {
    const auto meant = closest_spelling(without_strays(backend.value), {"static", "c10d"});
    launch.problems.push_back({Flaw::bad_url, backend.name, backend.value, "expected static or c10d", meant});
    backend.value = meant.value_or("");
  }
  return backend.value == "c10d";
}

}  // namespace

void read_node_count(Settings& settings, Launch& launch) {
  const auto text = settings.find("--nnodes", "PET_NNODES");
  launch.count.name = text.name;
  const auto bounds = split(text.value, ':');
  if (bounds.size() != 2) {
    launch.count.value = settings.count(text);
    return;
  }
  const auto least = parse_integer(bounds[0]).value_or(0);
  if (least < 1 || least > parse_integer(bounds[1]).value_or(0)) {
    return settings.reject(text, "expected N or MIN:MAX, with 1 <= MIN <= MAX");
  }
  launch.count.value = settings.count({bounds[1], text.name});
  launch.least_count = static_cast<int>(least);
}

void read_ranks_a_node(Settings& settings, const Host& host, Launch& launch) {
  const auto text = settings.find("--nproc-per-node", "PET_NPROC_PER_NODE");
  if (is_one_of<std::string>(text.value, {"cpu", "gpu", "auto"})) {
    if (text.value == "gpu") launch.device = "cuda";
    const bool by_gpus = text.value == "gpu" || (text.value == "auto" && host.gpus > 0);
    launch.local_ranks = std::clamp(by_gpus ? host.gpus : host.cpus, 1, limits::ranks_a_node);
    return;
  }
  const auto what = fmt::format("a count from 1 to {}, cpu, gpu or auto", limits::ranks_a_node);
  launch.local_ranks = settings.number(text, 1, limits::ranks_a_node, what).value_or(launch.local_ranks);
}

void read_torchrun(Settings& settings, const Host& host, Launch& launch) {
  read_node_count(settings, launch);
  if (!launch.count.value && launch.problems.empty()) launch.count.value = 1;
  read_ranks_a_node(settings, host, launch);
  const auto conf = read_rdzv_conf(settings, launch);
  const auto node_rank = settings.find("--node-rank", "PET_NODE_RANK");
  const auto index = settings.index(node_rank);
  const auto local_addr = settings.find("--local-addr", "PET_LOCAL_ADDR");
  launch.local_addr = {settings.host(local_addr), local_addr.name};
  launch.rdzv_id = settings.find("--rdzv-id", "PET_RDZV_ID");

  const bool c10d = read_backend_is_c10d(settings, launch);
  const auto endpoint = settings.find("--rdzv-endpoint", "PET_RDZV_ENDPOINT");
  const bool asked_standalone =
      settings.has_flag("--standalone") || parse_integer(settings.variable("PET_STANDALONE")).value_or(0) != 0;
  const bool port_given = !endpoint.value.empty() || !settings.find("--master-port", "PET_MASTER_PORT").value.empty();
  if (asked_standalone || (!c10d && !port_given && launch.count.value == 1)) {
    launch.launcher = Launcher::torchrun_c10d;
    launch.host = {"localhost", endpoint.name};
    if (launch.least_count.value_or(launch.count.value.value_or(1)) != 1) {
      launch.problems.push_back({Flaw::bad_url, launch.count.name, std::to_string(launch.count.value.value_or(1)),
                                 "--standalone is for one node, and no other can join it"});
    }
    launch.count.value = 1;
    return;
  }

  launch.launcher = c10d ? Launcher::torchrun_c10d : Launcher::torchrun_static;
  if (!c10d) {
    launch.index = {index.value_or(0), node_rank.name};
    launch.least_count.reset();  // the static rendezvous waits for MAX
  }
  if (c10d && conf.contains("store_type") && conf.at("store_type") == "file") {
    launch.store_file = endpoint.value;
  } else if (c10d || !endpoint.value.empty()) {
    read_endpoint(settings, endpoint, launch);
  } else {
    read_static_master(settings, launch);
  }
}

}  // namespace ddpdoctor
