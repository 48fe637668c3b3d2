#include "probes/host/pci.h"

#include <linux/pci_regs.h>
#include <sched.h>

#include <cstring>
#include <filesystem>
#include <ranges>

#include "system/containers.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

double figure_in(const std::filesystem::path& file, double otherwise = 0) {
  const auto text = read_file(file, 64).value_or("");
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  return end != text.c_str() && std::abs(number) < 1e6 ? number : otherwise;
}

// Without root, the file ends before the extended capabilities.
bool redirects_peers(const std::filesystem::path& bridge) {
  const auto config = read_file(bridge / "config", PCI_CFG_SPACE_EXP_SIZE).value_or("");
  std::size_t at = PCI_CFG_SPACE_SIZE;
  for (int hops = 0; hops < 64 && at >= PCI_CFG_SPACE_SIZE && at + 8 <= config.size(); ++hops) {
    std::uint32_t header = 0;
    std::memcpy(&header, &config[at], sizeof header);
    if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS)
      return (static_cast<unsigned char>(config[at + PCI_ACS_CTRL]) & (PCI_ACS_RR | PCI_ACS_CR)) != 0;
    at = PCI_EXT_CAP_NEXT(header);
  }
  return false;
}

}  // namespace

PciPlace pci_place(const std::string& folder) {
  constexpr std::size_t deepest = 16;
  std::error_code unknown;
  const auto device = std::filesystem::canonical(folder, unknown);
  const auto is_root = [](const std::string& name) { return name.starts_with("pci") && contains(name, ':'); };
  Strings names;
  std::optional<double> lanes;
  std::optional<double> gigatransfers;
  PciPlace place{.numa_node = static_cast<int>(figure_in(device / "numa_node", -1)),
                 .is_translated = read_file(device / "iommu_group/type").value_or("").starts_with("DMA")};
  for (auto step = device; names.empty() || !is_root(names.front()); step = step.parent_path()) {
    if (names.size() == deepest || !step.has_filename()) return {};
    names.insert(names.begin(), step.filename());
    if (const double width = figure_in(step / "max_link_width"); width > 0) keep_least(lanes, {width});
    if (const double speed = figure_in(step / "max_link_speed"); speed > 0) keep_least(gigatransfers, {speed});
    // At a root port, peers' traffic has reached the CPU anyway.
    const bool is_of_a_switch = step != device && !is_root(step.parent_path().filename());
    place.is_redirected = place.is_redirected || (is_of_a_switch && redirects_peers(step));
  }
  place.path = join(names, "/");
  place.lanes = static_cast<int>(lanes.value_or(0));
  place.gigatransfers = gigatransfers.value_or(0);
  return place;
}

bool run_near(const std::string& folder) {
  static const cpu_set_t allowed = [] {
    cpu_set_t cpus{};
    ::sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
  }();
  // "0000ffff,00000000".
  auto mask = std::string(trim(read_file(folder + "/local_cpus").value_or("")));
  std::erase(mask, ',');
  cpu_set_t local{};
  std::size_t cpu = 0;
  for (const char digit : mask | std::views::reverse) {
    const auto bits = std::strtoul(std::string(1, digit).c_str(), nullptr, 16);
    for (unsigned bit = 0; bit < 4 && cpu < CPU_SETSIZE; ++bit, ++cpu) {
      if (((bits >> bit) & 1U) != 0 && CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &local);
    }
  }
  const bool has_local = CPU_COUNT(&local) > 0;
  ::sched_setaffinity(0, sizeof local, has_local ? &local : &allowed);
  return has_local || mask.empty();
}

}  // namespace ddpdoctor
