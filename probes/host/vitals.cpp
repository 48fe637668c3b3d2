
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <filesystem>
#include <span>
#include <thread>

#include <fmt/format.h>

#include "predict/cores.h"
#include "probes/host/host.h"
#include "system/fd.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

struct CounterFile {
  std::string_view path;
  bool is_damage;
};

constexpr auto interface_counters = std::to_array<CounterFile>({
    {"statistics/rx_crc_errors", true},
    {"statistics/rx_frame_errors", true},
    {"statistics/tx_carrier_errors", true},
    {"carrier_changes", true},
    {"statistics/rx_errors", false},  // some drivers count overruns here
    {"statistics/tx_errors", false},
    {"statistics/rx_dropped", false},
    {"statistics/tx_dropped", false},
});

constexpr auto rdma_counters = std::to_array<CounterFile>({
    {"counters/symbol_error", true},
    {"counters/link_downed", true},
    {"counters/link_error_recovery", true},
    {"counters/local_link_integrity_errors", true},
    {"counters/port_rcv_errors", true},
    {"counters/port_xmit_discards", false},
    {"hw_counters/local_ack_timeout_err", false},
    {"hw_counters/packet_seq_err", false},
    {"hw_counters/out_of_sequence", false},
});

std::optional<std::uint64_t> counter_in(std::string_view text) {
  const auto number = parse_integer(trim(text));
  return number && *number >= 0 ? std::optional(static_cast<std::uint64_t>(*number)) : std::nullopt;
}

// As `ethtool -i` gives it, which needs no root.
std::string firmware_of(const std::string& interface) {
  ethtool_drvinfo info{.cmd = ETHTOOL_GDRVINFO};
  ifreq request{};
  interface.copy(std::data(request.ifr_name), IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&info);
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (::ioctl(socket.get(), SIOCETHTOOL, &request) != 0) return "";
  return {std::begin(info.fw_version), std::ranges::find(info.fw_version, '\0')};
}

class Reader {
 public:
  Reader(const Host& host, const std::string& interface, std::string root)
      : host_(host), interface_(interface), root_(std::move(root)) {}

  // Only their growth means anything.
  struct Totals {
    Instant when = Clock::now();
    std::uint64_t ticks = 0;
    std::uint64_t idle_ticks = 0;
    std::vector<Bytes> traffic;  // each way on the interface, and then on each port
  };

  Totals totals() const {
    Totals totals;
    const auto cpus = allowed_cpus(host_.resources.value_or(Resources{}));
    for (const auto& line : lines("/proc/stat")) {
      const auto fields = words(line);
      if (fields.size() < 9 || !fields[0].starts_with("cpu")) continue;
      const auto cpu = counter_in(fields[0].substr(3));
      if (!cpu || !contains(cpus, *cpu)) continue;
      for (std::size_t i = 1; i < 9; ++i) totals.ticks += counter_in(fields[i]).value_or(0);
      totals.idle_ticks += counter_in(fields[4]).value_or(0) + counter_in(fields[5]).value_or(0);
    }
    for (const auto* name : {"statistics/rx_bytes", "statistics/tx_bytes"})
      totals.traffic.push_back(counter_in(text(interface_folder() + name)).value_or(0));
    for (const auto& port : host_.rdma.ports) {
      for (const auto* name : {"counters/port_rcv_data", "counters/port_xmit_data"})  // in words of four bytes
        totals.traffic.push_back(4 * counter_in(text(port_folder(port) + name)).value_or(0));
    }
    return totals;
  }

  std::vector<Counter> counters() const {
    std::vector<Counter> found;
    const auto add = [&](const std::string& owner, const std::string& folder, std::span<const CounterFile> files) {
      for (const auto& [path, is_damage] : files) {
        if (const auto count = counter_in(text(folder + std::string(path))))
          found.push_back({fmt::format("{} {}", owner, path.substr(path.find('/') + 1)), *count, is_damage});
      }
    };
    add(interface_, interface_folder(), interface_counters);
    for (const auto& port : host_.rdma.ports) add(port.name(), port_folder(port), rdma_counters);
    // A line of names, and then one of numbers.
    auto tcp = lines("/proc/net/snmp");
    std::erase_if(tcp, [](const std::string& line) { return !line.starts_with("Tcp:"); });
    if (tcp.size() != 2) return found;
    const auto names = words(tcp[0]);
    const auto counts = words(tcp[1]);
    for (std::size_t i = 0; i < std::min(names.size(), counts.size()); ++i) {
      if (is_one_of<std::string>(names[i], {"OutSegs", "RetransSegs", "InCsumErrors"}))
        found.push_back({"TCP " + names[i], counter_in(counts[i]).value_or(0), names[i] == "InCsumErrors"});
    }
    return found;
  }

  Software software() const {
    Software software{.kernel = std::string(trim(text("/proc/sys/kernel/osrelease"))),
                      .driver = std::string(trim(text("/sys/module/nvidia/version")))};
    for (const auto& line : lines("/proc/cpuinfo")) {
      // Arm gives no name.
      if (software.cpu.empty() && (line.starts_with("model name") || line.starts_with("CPU part")))
        software.cpu = trim(line.substr(line.find(':') + 1));
    }
    return software;
  }

  Hardware hardware() const {
    const auto dmi = [&](const std::string& name) { return word("/sys/class/dmi/id/" + name); };
    const auto cpus = text("/proc/cpuinfo");
    Hardware hardware{
        .product = std::string(trim(dmi("sys_vendor") + " " + dmi("product_name"))),
        .bios = dmi("bios_version"),
        .serial = dmi("product_serial"),
        // Only x86 says so.
        .is_bare_metal = cpus.find("\nflags") != std::string::npos && cpus.find(" hypervisor") == std::string::npos};
    if (const auto total = words(text("/proc/meminfo").substr(0, 64)); total.size() > 1)
      hardware.memory = counter_in(total[1]).value_or(0) << 10U;
    hardware.cards.push_back(card(interface_, interface_folder()));
    hardware.cards.front().firmware = firmware_of(interface_);
    for (const auto& port : host_.rdma.ports) {
      if (std::ranges::count(hardware.cards, port.device, &Card::name) == 0)
        hardware.cards.push_back(card(port.device, "/sys/class/infiniband/" + port.device + "/"));
    }
    return hardware;
  }

 private:
  std::string word(const std::string& path) const { return std::string(trim(text(path).substr(0, 100))); }

  Card card(const std::string& name, const std::string& folder) const {
    Card card{.name = name, .firmware = word(folder + "fw_ver"), .guid = word(folder + "node_guid")};
    std::erase(card.guid, ':');
    std::error_code unknown;
    const auto driver = std::filesystem::read_symlink(root_ + folder + "device/driver", unknown).filename().string();
    if (const auto vendor = word(folder + "device/vendor"); !vendor.empty())
      card.model = trim(fmt::format("{} {}:{}", driver, vendor, word(folder + "device/device")));
    if (const auto width = word(folder + "device/current_link_width"); counter_in(width) > 0U)
      card.pcie = fmt::format("x{} at {}", width, word(folder + "device/current_link_speed"));
    return card;
  }

  std::string text(const std::string& path) const { return read_file(root_ + path, 1 << 18).value_or(""); }
  Strings lines(const std::string& path) const { return split(text(path), '\n'); }
  std::string interface_folder() const { return "/sys/class/net/" + interface_ + "/"; }
  static std::string port_folder(const RdmaPort& port) {
    return fmt::format("/sys/class/infiniband/{}/ports/{}/", port.device, port.number);
  }

  const Host& host_;
  const std::string& interface_;
  std::string root_;
};

Load load_between(const Reader::Totals& before, const Reader::Totals& after) {
  const auto growth = [](std::uint64_t from, std::uint64_t to) { return to - std::min(from, to); };
  const auto ticks = static_cast<double>(growth(before.ticks, after.ticks));
  const auto idle = static_cast<double>(growth(before.idle_ticks, after.idle_ticks));
  Load load{.cpus = ticks > 0 ? 1 - (idle / ticks) : 0};
  for (std::size_t i = 0; i < before.traffic.size(); ++i) {
    auto& most = i < 2 ? load.traffic : load.rdma_traffic;
    most = std::max(most, Rate::of(growth(before.traffic[i], after.traffic[i]), after.when - before.when));
  }
  return load;
}

}  // namespace

Vitals read_vitals(const Host& host, const std::string& interface, const std::string& root) {
  const Reader reader(host, interface, root);
  Vitals vitals{.counters = reader.counters(), .software = reader.software(), .hardware = reader.hardware()};
  std::this_thread::sleep_for(50ms);  // for the queues of the last test to drain
  const auto before = reader.totals();
  std::this_thread::sleep_for(200ms);
  vitals.load = load_between(before, reader.totals());
  vitals.time = wall_clock();
  return vitals;
}

}  // namespace ddpdoctor
