#include "diagnosis/host/node_settings.h"

#include <fmt/format.h>

#include "facts/launch/job.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

std::string device_text(const std::optional<NetDevice>& device) {
  return device ? fmt::format("{} {}", device->interface, device->address.text()) : "none";
}

std::string gpus_text(const std::vector<Gpu>& gpus) {
  std::map<std::string, int> models;
  for (const auto& gpu : gpus) ++models[gpu.name];
  Strings parts;
  for (const auto& [model, count] : models) parts.push_back(fmt::format("{} x {}", count, model));
  return parts.empty() ? "none" : join(parts, ", ");
}

std::string ports_text(const std::vector<RdmaPort>& ports) {
  Strings parts;
  for (const auto& port : ports)
    parts.push_back(
        fmt::format("{}:{} {} {} MTU {}", port.device, port.number, port.state, rate_text(port.rate), port.mtu));
  return parts.empty() ? "none" : join(parts, ", ");
}

class Describer {
 public:
  Describer(const RunFacts& facts, const Positions& members, const Software* software)
      : facts_(facts), first_(members.front()), member_(facts.roster[first_]) {
    add_network();
    add("Ranks", std::to_string(ranks_of(facts.roster, members)));
    add_host();
    add_software(software);
    add_variables();
  }

  NodeSettings take() { return {member_.node, std::move(settings_)}; }

 private:
  void add(std::string name, std::string value) {
    if (!value.empty()) settings_.push_back({std::move(name), std::move(value)});
  }

  void add_network() {
    const auto& exam = facts_.exam;
    if (!exam.profiles.empty()) {
      const auto& devices = exam.profiles[first_].gloo.devices;
      add("Gloo's address", device_text(devices.empty() ? std::nullopt : std::optional(devices.front())));
    }
    if (!exam.nccl.empty()) add("NCCL's address", device_text(exam.nccl[first_].bootstrap()));
    const auto* survey = sweep_addresses(facts_);
    if (survey == nullptr || survey->plan[first_].empty()) return;
    if (const auto* interface = member_.host.interface_named(survey->plan[first_].front().interface)) {
      add("MTU", fmt::format("{} on {}", interface->mtu, interface->name));
      if (interface->speed) add("Link speed", rate_text(*interface->speed));
    }
  }

  void add_host() {
    const auto& host = member_.host;
    add("GPUs", gpus_text(host.cuda.gpus));
    add("RDMA", ports_text(host.rdma.ports));
    add("CPUs", std::to_string(host.cpus));
    if (!host.resources) return;
    const auto& [memlock, files] = std::tie(host.resources->memlock.soft, host.resources->open_files.soft);
    add("memlock", memlock ? bytes_text(*memlock) : "unlimited");
    add("Open files", files ? std::to_string(*files) : "unlimited");
  }

  void add_software(const Software* software) {
    const auto& exam = facts_.exam;
    const auto& launch = member_.launch;
    if (member_.host.cuda.version != 0) add("CUDA", cuda_version_text(member_.host.cuda.version));
    if (!exam.nccl.empty())
      add("NCCL", exam.nccl[first_].version != 0 ? NcclVersion{exam.nccl[first_].version}.text() : "none");
    if (!exam.torch.empty()) add("PyTorch", exam.torch[first_].version);
    if (software != nullptr) {
      add("Driver", software->driver);
      add("Kernel", software->kernel);
      add("CPU", software->cpu);
    }
    add("--backend", launch.backend);
    add("--device", launch.device);
    add("--python", launch.python);
    // A smoke test picks a new port each time.
    if (launch.launcher != Launcher::alone && launch.has_master())
      add("Master", launch.smoke ? launch.host.value : launch.master());
  }

  void add_variables() {
    Environment variables;
    for (const auto& [name, value] : member_.launch.variables) {
      if (name.starts_with("GLOO_") || name.starts_with("CUDA_")) variables[name] = value;
    }
    for (const auto& name : facts_.exam.nccl.empty() ? Strings{} : nccl_variables()) {
      if (const auto& settings = facts_.exam.nccl[first_].settings; settings.has(name))
        variables[name] = settings.text(name);
    }
    for (const auto& [name, value] : variables) settings_.push_back({name, shown(value), true});
  }

  const RunFacts& facts_;
  Position first_;
  const Member& member_;
  std::vector<NodeSetting> settings_;
};

}  // namespace

std::string NodeSettings::value_of(const std::string& name) const {
  const auto found = std::ranges::find(settings, name, &NodeSetting::name);
  return found == settings.end() ? "" : found->value;
}

std::vector<NodeSettings> node_settings(const RunFacts& facts) {
  std::map<Position, const Software*> software;
  if (facts.smoke) {
    for (const auto& state : facts.smoke->nodes) software[state.member] = &state.software;
  }
  std::vector<NodeSettings> nodes;
  for (const auto& members : members_by_node(facts.roster))
    nodes.push_back(Describer(facts, members, software[members.front()]).take());
  return nodes;
}

}  // namespace ddpdoctor
