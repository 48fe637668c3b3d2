#include "diagnosis/gpu/names.h"

#include <utility>

#include <fmt/format.h>

#include "system/text/phrases.h"

namespace ddpdoctor {

const GpuHealth* health_of(const ClusterFacts& facts, Position member, int ordinal) {
  const auto* gpu = facts.roster[member].host.cuda.gpu_at(ordinal);
  if (gpu == nullptr || facts.devices.health.empty()) return nullptr;
  const auto bus_id = lower_case(gpu->bus_id);
  return first_where(facts.devices.health[member].gpus, [&](const GpuHealth& each) { return each.bus_id == bus_id; });
}

std::string gpu_text(const ClusterFacts& facts, Position member, int ordinal) {
  if (const auto* health = health_of(facts, member, ordinal)) return gpu_text(facts.roster[member], *health);
  const auto* gpu = facts.roster[member].host.cuda.gpu_at(ordinal);
  return fmt::format("GPU {}{}", ordinal, gpu != nullptr ? " (" + gpu->bus_id + ")" : "");
}

std::string gpu_text(const Member& member, const GpuHealth& health) {
  const auto& gpus = member.host.cuda.gpus;
  const auto own = std::ranges::find(gpus, health.bus_id, [](const Gpu& gpu) { return lower_case(gpu.bus_id); });
  const auto ordinal = own != gpus.end() ? std::optional(static_cast<int>(own - gpus.begin())) : std::nullopt;
  const auto number = health.index ? health.index : ordinal;
  Strings details{health.bus_id};
  if (ordinal && ordinal != number) details.push_back(fmt::format("cuda:{}", *ordinal));
  if (!health.serial.empty()) details.push_back("serial " + health.serial);
  return number ? fmt::format("GPU {} ({})", *number, join(details, ", ")) : "the GPU at " + join(details, ", ");
}

std::string short_gpu_text(const ClusterFacts& facts, Position member, int ordinal) {
  const auto* health = health_of(facts, member, ordinal);
  return fmt::format("GPU {}", health != nullptr ? health->index.value_or(ordinal) : ordinal);
}

std::string holders_text(const GpuHealth& health) {
  Strings all;
  for (const auto& [pid, user, memory] : health.holders.value_or(std::vector<GpuHolder>{})) {
    Strings details;
    if (!user.empty()) details.push_back(user);
    if (memory > 0) details.push_back(bytes_text(memory));
    all.push_back(fmt::format("pid {}{}", pid, details.empty() ? "" : " (" + join(details, ", ") + ")"));
  }
  return list_of(all);
}

int ordinal_of(const RankRoutes& routes, const std::vector<std::vector<int>>& ordinals) {
  const auto& own = ordinals[routes.member];
  const bool exists = routes.local_rank >= 0 && std::cmp_less(routes.local_rank, own.size());
  return exists ? own[static_cast<std::size_t>(routes.local_rank)] : -1;
}

}  // namespace ddpdoctor
