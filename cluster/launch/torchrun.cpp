#include "cluster/launch/torchrun.h"

#include <algorithm>

#include <fmt/format.h>

#include "cluster/launch/python_text.h"
#include "cluster/launch/url.h"
#include "facts/limits.h"
#include "system/containers.h"
#include "system/usage_error.h"

namespace ddpdoctor {
namespace {

constexpr Port default_c10d_port = 29400;

void note_no_meeting(Launch& launch, const Settings::Text& text, std::string why, std::string advice) {
  launch.problems.push_back({.flaw = Flaw::bad_url,
                             .setting = text.name,
                             .value = text.value,
                             .detail = std::move(why),
                             .advice = std::move(advice)});
}

void read_endpoint(Settings& settings, const Settings::Text& endpoint, Launch& launch) {
  const bool is_static = launch.launcher == Launcher::torchrun_static;
  const auto parsed = parse_rdzv_endpoint(python_strip(endpoint.value).empty() ? "localhost" : endpoint.value);
  if (!parsed.error.empty()) return settings.reject(endpoint, parsed.error);
  launch.host = {parsed.host, endpoint.name};
  launch.port = {parsed.port.value_or(is_static ? default_master_port : default_c10d_port), endpoint.name};
  const auto note = [&](const std::string& why) {
    launch.port.value = is_static ? default_master_port : default_c10d_port;
    launch.problems.push_back({Flaw::bad_url, endpoint.name, endpoint.value, why, launch.master()});
  };
  if (is_static && !parsed.port) note("the static rendezvous needs a port in it");
  if (parsed.port == 0 && is_static) note("the static rendezvous tells the workers port 0, not the port that it got");
  if (parsed.port == 0 && !is_static && launch.count.value != 1)
    note("port 0 is any free port, which other nodes can't know");
}

void read_static_master(Settings& settings, const Settings::Text& port, Launch& launch) {
  const auto address = settings.find("--master-addr", "PET_MASTER_ADDR");
  // torchrun reads "ADDRESS:PORT" as an endpoint, so an IPv6 address may have brackets.
  const auto parsed = parse_rdzv_endpoint(address.value + ":1");
  launch.host = {settings.is_given(address) ? parsed.host : IpAddress::loopback().text(), address.name};
  if (launch.host.value.empty() && (address.value.empty() || is_host(address.value))) {
    settings.reject(address, parsed.error);
  } else if (launch.host.value.empty()) {
    launch.host.value = settings.host(address);
  }
  launch.port = {settings.port(port).value_or(default_master_port), port.name};
}

bool read_backend_is_c10d(Settings& settings, Launch& launch) {
  const auto backend = settings.find("--rdzv-backend", "PET_RDZV_BACKEND");
  if (backend.value.starts_with("etcd")) {
    throw UsageError(fmt::format("{} {}: only static and c10d can be checked; to test the hosts, give --master HOST",
                                 backend.name, shown(backend.value)));
  }
  if (!settings.is_given(backend) || backend.value == "static" || backend.value == "c10d")
    return backend.value == "c10d";
  const auto meant = closest_spelling(without_strays(backend.value), {"static", "c10d"});
  launch.problems.push_back({Flaw::bad_url, backend.name, backend.value, "expected static or c10d", meant});
  return meant == "c10d";
}

void read_rdzv_id(const Settings& settings, Launch& launch) {
  launch.rdzv_id = settings.find("--rdzv-id", "PET_RDZV_ID");
  if (!settings.is_given(launch.rdzv_id) || !launch.rdzv_id.value.empty() || launch.count.value == 1) return;
  note_no_meeting(launch, launch.rdzv_id, "each node then generates a random id of its own, and they never meet",
                  "Give every node the same id, or none. If it comes from a variable, that variable is not set.");
}

// torchrun replaces the back end, the endpoint and the id without reading them.
void read_standalone(const Settings::Text& endpoint, Launch& launch) {
  launch.host = {"localhost", endpoint.name};
  if (launch.least_count.value_or(launch.count.value.value_or(1)) != 1) {
    launch.problems.push_back({Flaw::bad_url, launch.count.name, std::to_string(launch.count.value.value_or(1)),
                               "--standalone is for one node, and no other can join it"});
  }
  launch.count.value = 1;
}

void read_file_store(const Settings::Text& endpoint, Launch& launch) {
  launch.store_file = endpoint.value;
  if (!endpoint.value.empty() || launch.count.value == 1) return;
  note_no_meeting(launch, endpoint, "each node then keeps the store in a temporary file of its own",
                  "Give --rdzv-endpoint the path of a file that all nodes share.");
}

// torchrun converts a number even where its kind of rendezvous has no use for it.
void require_unused_number(Settings& settings, const Settings::Text& text) {
  if (settings.is_given(text) && !python_int(text.value)) settings.reject(text, "expected a whole number");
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
  const auto least = python_int(bounds[0]).value_or(0);
  if (least < 1 || least > python_int(bounds[1]).value_or(0)) {
    return settings.reject(text, "expected N or MIN:MAX, with 1 <= MIN <= MAX");
  }
  launch.count.value = settings.count({bounds[1], text.name});
  if (launch.count.value) launch.least_count = static_cast<int>(least);
}

void read_ranks_a_node(Settings& settings, const Host& host, Launch& launch) {
  const auto text = settings.find("--nproc-per-node", "PET_NPROC_PER_NODE");
  if (is_one_of<std::string>(text.value, {"cpu", "gpu", "auto"})) {
    if (text.value == "gpu") launch.device = "cuda";
    const bool by_gpus = text.value == "gpu" || (text.value == "auto" && host.gpus > 0);
    launch.local_ranks = std::clamp(by_gpus ? host.gpus : host.cpus, 1, limits::ranks_a_node);
    return;
  }
  if (text.value == "xpu") {
    launch.problems.push_back({.flaw = Flaw::not_understood,
                               .setting = text.name,
                               .value = text.value,
                               .detail = "the doctor can't count or test Intel's GPUs",
                               .advice = "To test only the network, give a number and --backend gloo."});
    return;
  }
  const auto what = fmt::format("a count from 1 to {}, cpu, gpu or auto", limits::ranks_a_node);
  launch.local_ranks = settings.number(text, 1, limits::ranks_a_node, what).value_or(launch.local_ranks);
}

void read_torchrun(Settings& settings, const Host& host, Launch& launch) {
  read_node_count(settings, launch);
  if (!settings.is_given(settings.find("--nnodes", "PET_NNODES"))) launch.count.value = 1;
  read_ranks_a_node(settings, host, launch);
  const auto node_rank = settings.find("--node-rank", "PET_NODE_RANK");
  const auto endpoint = settings.find("--rdzv-endpoint", "PET_RDZV_ENDPOINT");
  const auto port = settings.find("--master-port", "PET_MASTER_PORT");

  const bool asks_for_standalone = is_switched_on(settings, "--standalone");
  const bool names_c10d = !asks_for_standalone && read_backend_is_c10d(settings, launch);
  const bool is_standalone = asks_for_standalone || (!names_c10d && endpoint.value.empty() &&
                                                     !settings.is_given(port) && launch.count.value == 1);
  const bool is_static = !names_c10d && !is_standalone;
  launch.launcher = is_static ? Launcher::torchrun_static : Launcher::torchrun_c10d;
  const bool is_in_a_file = read_rdzv_conf(settings, launch);
  if (!is_standalone) read_rdzv_id(settings, launch);

  if (is_static) {
    launch.index = {settings.is_given(node_rank) ? settings.index(node_rank) : 0, node_rank.name};
    launch.least_count.reset();  // the static rendezvous waits for MAX
  } else {
    require_unused_number(settings, node_rank);
    const auto local_addr = settings.find("--local-addr", "PET_LOCAL_ADDR");
    launch.local_addr = {local_addr.value.empty() ? "" : settings.host(local_addr), local_addr.name};
  }

  if (is_static && endpoint.value.empty()) return read_static_master(settings, port, launch);
  require_unused_number(settings, port);
  if (is_standalone) {
    read_standalone(endpoint, launch);
  } else if (is_in_a_file) {
    read_file_store(endpoint, launch);
  } else {
    read_endpoint(settings, endpoint, launch);
  }
  if (launch.is_host == false && launch.port.value == 0 && !launch.host.value.empty())
    note_no_meeting(launch, launch.rdzv_conf, "with port 0, no other node can host the store", "Leave out is_host.");
}

}  // namespace ddpdoctor
