
#include <algorithm>

#include <fmt/format.h>

#include "diagnosis/gpu/names.h"
#include "predict/workarounds.h"
#include "report/terminal/sections.h"
#include "system/containers.h"
#include "system/text/phrases.h"

namespace ddpdoctor {
namespace {

void write_interfaces(Page& page, const RunFacts& facts, Position i) {
  for (const auto& interface : facts.roster[i].host.interfaces) {
    Strings addresses;
    for (const auto& own : interface.addresses)
      addresses.push_back(fmt::format("{}/{}", own.address.text(), own.prefix_length));
    if (addresses.empty()) continue;
    Strings users;
    const auto& exam = facts.exam;
    if (!exam.profiles.empty() &&
        std::ranges::count(exam.profiles[i].gloo.devices, interface.name, &NetDevice::interface) > 0)
      users.emplace_back("Gloo");
    if (!exam.nccl.empty() && exam.nccl[i].bootstrap().value_or(NetDevice{}).interface == interface.name)
      users.emplace_back("NCCL");
    page.line(4, fmt::format("{:<10} {}, MTU {}{}{}{}", interface.name, join(addresses, " "), interface.mtu,
                             interface.speed ? ", " + rate_text(*interface.speed) : "",
                             interface.running ? "" : ", down", users.empty() ? "" : "  <- " + join(users, ", ")));
  }
}

void write_ports(Page& page, const RdmaView& rdma, const std::vector<Rail>& rails) {
  for (std::size_t number = 0; number < rdma.ports.size(); ++number) {
    const auto& port = rdma.ports[number];
    const auto* rail = first_where(rails, [&](const Rail& each) { return each.port == number; });
    const Gid* gid = rail != nullptr ? port.gid_at(rail->gid_index) : nullptr;
    page.line(4, fmt::format("{:<10} {}, {}, {}, MTU {}{}", port.name(), port.link_name(), port.state,
                             rate_text(port.rate), port.mtu,
                             rail == nullptr ? ""
                                             : fmt::format("  <- NCCL, GID {} ({})", rail->gid_index,
                                                           gid != nullptr ? gid->address.text() : "empty")));
  }
}

std::string health_line(const GpuHealth& gpu) {
  if (gpu.state == GpuState::unknown) return "NVML doesn't show it";
  Strings parts;
  if (!gpu.serial.empty()) parts.push_back("serial " + gpu.serial);
  if (!gpu.vbios.empty()) parts.push_back("VBIOS " + gpu.vbios);
  if (gpu.uncorrected) parts.push_back(count_of(*gpu.uncorrected, "uncorrected error"));
  if (gpu.repair)
    parts.push_back(gpu.repair == Repair::none ? "no remapping due"
                                               : fmt::format("remapping {}", name_of(*gpu.repair)));
  if (gpu.nvlinks.up > 0) parts.push_back(count_of(static_cast<std::size_t>(gpu.nvlinks.up), "NVLink") + " up");
  if (gpu.fabric != FabricState::absent) parts.push_back(fmt::format("fabric {}", name_of(gpu.fabric)));
  if (gpu.has_mig) parts.emplace_back("MIG");
  if (gpu.holders) parts.push_back(gpu.is_held() ? "held by " + holders_text(gpu) : "no other user");
  return join(parts, ", ");
}

void write_libraries(Page& page, const RunFacts& facts, Position i) {
  const auto& cuda = facts.roster[i].host.cuda;
  for (std::size_t ordinal = 0; ordinal < cuda.gpus.size(); ++ordinal) {
    const auto& gpu = cuda.gpus[ordinal];
    page.line(4, fmt::format("cuda:{:<5} {}, {}, at {}", ordinal, gpu.name, bytes_text(gpu.memory), gpu.bus_id));
    if (const auto* health = health_of(facts, i, static_cast<int>(ordinal))) page.paragraph(15, health_line(*health));
  }
  if (cuda.version != 0)
    page.line(4, fmt::format("{:<10} for CUDA {} at {}", "driver", cuda_version_text(cuda.version), cuda.library));
  if (!facts.exam.torch.empty() && !facts.exam.torch[i].version.empty())
    page.line(4, fmt::format("{:<10} {}", "PyTorch", facts.exam.torch[i].version));
  if (facts.exam.nccl.empty()) return;
  const auto& nccl = facts.exam.nccl[i];
  if (nccl.version != 0)
    page.line(4, fmt::format("{:<10} {} at {} ({})", "NCCL", NcclVersion{nccl.version}.text(), nccl.path,
                             name_of(nccl.source)));
  for (const auto& [name, setting] : nccl.settings.values) {
    if (!setting.file.empty()) page.line(4, nccl.settings.describe(name));
  }
}

}  // namespace

void write_members(Page& page, const RunFacts& facts) {
  page.blank();
  const auto ranks = first_ranks(facts.roster);
  const auto rails = rails_in_use(facts);
  for (Position i = 0; i < facts.roster.size(); ++i) {
    const auto& member = facts.roster[i];
    page.line(2,
              fmt::format("{}: {}, tested from rank {}{}", member.node,
                          count_of(static_cast<std::size_t>(member.launch.local_ranks), "rank"), ranks[i],
                          i == facts.coordinator ? ", coordinator" : ""),
              Colour::bold);
    write_interfaces(page, facts, i);
    write_ports(page, member.host.rdma, rails[i]);
    write_libraries(page, facts, i);
    for (const auto& [name, value] : member.launch.variables) page.line(4, fmt::format("{}={}", name, shown(value)));
  }
}

}  // namespace ddpdoctor
