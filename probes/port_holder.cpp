#include "probes/port_holder.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "system/containers.h"
#include "system/files.h"

namespace ddpdoctor {
namespace {

struct TcpEntry {
  bool on_port = false;  // otherwise it is connected to the port
  bool listening = false;
  bool established = false;
  std::string uid;
  std::string link;  // how /proc/PID/fd shows it
};

std::vector<TcpEntry> sockets_around(Port port) {
  constexpr std::size_t largest_table = 16 << 20;
  const auto suffix = fmt::format(":{:04X}", port);
  std::vector<TcpEntry> entries;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    for (const auto& line : split(read_file(table, largest_table).value_or(""), '\n')) {
      const auto column = words(line);
      if (column.size() < 10 || !(column[1].ends_with(suffix) || column[2].ends_with(suffix))) continue;
      if (column[9] == "0") continue;  // closed, or not accepted: no process has it
      entries.push_back({column[1].ends_with(suffix), column[3] == "0A", column[3] == "01", column[7],
                         fmt::format("socket:[{}]", column[9])});
    }
  }
  return entries;
}

Strings open_files(const std::string& pid) {
  Strings links;
  const auto folder = fmt::format("/proc/{}/fd/", pid);
  for (const auto& fd : list_folder(folder)) {
    std::array<char, 64> target{};
    if (::readlink((folder + fd).c_str(), target.data(), target.size() - 1) > 0) links.emplace_back(target.data());
  }
  return links;
}

std::string user_name(const std::string& uid) {
  const passwd* entry = ::getpwuid(static_cast<uid_t>(parse_integer(uid).value_or(0)));
  return entry != nullptr ? entry->pw_name : "uid " + uid;
}

void describe_process(const std::string& pid, PortHolder& holder) {
  holder.pid = static_cast<int>(parse_integer(pid).value_or(0));
  holder.command = command_summary(read_file(fmt::format("/proc/{}/cmdline", pid)).value_or(""));
  holder.is_torchrun = std::ranges::any_of(words(holder.command), [](const std::string& word) {
    return word == "torchrun" || word == "torch.distributed.run" || word == "torch.distributed.launch";
  });
  // The fields after the name in brackets, which can itself hold spaces and brackets.
  const auto stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const auto field = words(stat.substr(stat.rfind(')') + 1));
  constexpr std::size_t parent = 1;
  constexpr std::size_t start_ticks = 19;
  if (field.size() <= start_ticks) return;
  const auto parent_name = read_file(fmt::format("/proc/{}/comm", field[parent])).value_or("");
  holder.orphaned = field[parent] == "1" || trim(parent_name) == "systemd";
  timespec uptime{};
  ::clock_gettime(CLOCK_BOOTTIME, &uptime);
  const auto started = parse_integer(field[start_ticks]).value_or(0) / ::sysconf(_SC_CLK_TCK);
  holder.age = std::chrono::seconds(std::max<std::int64_t>(0, uptime.tv_sec - started));
}

}  // namespace

std::string command_summary(std::string_view cmdline) {
  const auto arguments = split(cmdline, '\0');
  const auto base_name = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  // A process that rewrote its title has all of it in the first argument.
  auto program = base_name(arguments[0].substr(0, arguments[0].find(' ')));
  if (!program.starts_with("python")) return program;
  for (std::size_t i = 1; i < arguments.size() && arguments[i] != "-c" && !arguments[i].empty(); ++i) {
    if (arguments[i] == "-m" && i + 1 < arguments.size()) return fmt::format("{} -m {}", program, arguments[i + 1]);
    if (!arguments[i].starts_with('-')) return fmt::format("{} {}", program, base_name(arguments[i]));
  }
  return program;
}

std::optional<PortHolder> find_port_holder(Port port) {
  const auto entries = sockets_around(port);
  const TcpEntry* main = first_where(entries, [](const TcpEntry& entry) { return entry.on_port && entry.listening; });
  if (main == nullptr) main = first_where(entries, [](const TcpEntry& entry) { return entry.on_port; });
  if (main == nullptr) return std::nullopt;

  PortHolder holder{.owner = user_name(main->uid), .listening = main->listening};
  Strings held;
  for (const auto& pid : list_folder("/proc")) {
    auto links = all_digits(pid) ? open_files(pid) : Strings{};
    if (!contains(links, main->link)) continue;
    describe_process(pid, holder);
    held = std::move(links);
    break;
  }
  // A store's own process connects to it too, and is no sign of a live job.
  for (const auto& entry : entries) {
    if (entry.established && entry.on_port) ++holder.clients;
    if (entry.established && !entry.on_port && contains(held, entry.link)) --holder.clients;
  }
  holder.clients = holder.listening ? std::max(0, holder.clients) : 0;
  return holder;
}

}  // namespace ddpdoctor
