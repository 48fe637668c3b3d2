#include "probes/rendezvous/port_holder.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "probes/network/greeting.h"
#include "probes/process/identity.h"
#include "probes/process/sockets.h"
#include "system/containers.h"
#include "system/files.h"
#include "system/network/netlink.h"
#include "system/process/process_stat.h"

namespace ddpdoctor {
namespace {

// Doctors that connect wait for a greeting, so they look like clients. Their small segments and silence give them away.
// They come and go, so the rest are counted in the same look. Nothing where the kernel doesn't answer.
std::optional<int> clients_other_than_doctors(Port port) {
  using namespace netlink;
  constexpr unsigned established = 1;
  constexpr unsigned listening = 10;
  std::optional<int> count;
  const auto on_socket = [&](std::string_view answer) {
    const auto socket = read_as<inet_diag_msg>(answer);
    const auto info = read_as<tcp_info>(attributes_in(after(answer, sizeof socket))[INET_DIAG_INFO]);
    const bool has_small_segments =
        info.tcpi_snd_mss > 0 && std::cmp_less_equal(info.tcpi_snd_mss, control_segments.bytes);
    const bool is_accepted_here = ntohs(socket.id.idiag_sport) == port && socket.idiag_inode != 0;
    const bool is_doctor = has_small_segments && info.tcpi_bytes_received == 0;
    count = count.value_or(0) + (is_accepted_here && socket.idiag_state == established && !is_doctor ? 1 : 0);
  };

  for (const auto family : std::to_array<std::uint8_t>({AF_INET, AF_INET6})) {
    const inet_diag_req_v2 question{.sdiag_family = family,
                                    .sdiag_protocol = IPPROTO_TCP,
                                    .idiag_ext = 1U << (INET_DIAG_INFO - 1),
                                    .idiag_states = (1U << established) | (1U << listening)};
    ask_kernel(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, bytes_of(question), on_socket);
  }
  return count;
}

std::string user_name(const std::string& uid) {
  const passwd* entry = ::getpwuid(static_cast<uid_t>(parse_integer(uid).value_or(0)));
  return entry != nullptr ? entry->pw_name : "uid " + uid;
}

void describe_process(const std::string& pid, PortHolder& holder) {
  holder.pid = static_cast<int>(parse_integer(pid).value_or(0));
  holder.command = command_summary(read_file(fmt::format("/proc/{}/cmdline", pid)).value_or(""));
  holder.is_torchrun = is_torchrun(holder.command);
  const auto field = process_stat(pid);
  constexpr std::size_t parent = 1;
  if (field.size() <= parent) return;
  const auto parent_name = read_file(fmt::format("/proc/{}/comm", field[parent])).value_or("");
  holder.orphaned = field[parent] == "1" || trim(parent_name) == "systemd";
  holder.age = process_age(field);
}

}  // namespace

std::optional<PortHolder> find_port_holder(Port port) {
  const auto entries = tcp_sockets("self");
  const auto is_on_port = [&](const TcpSocket& entry) { return entry.port == port; };
  const auto* main = first_where(entries, [&](const TcpSocket& entry) { return is_on_port(entry) && entry.listening; });
  if (main == nullptr) main = first_where(entries, is_on_port);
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
  int accepted = 0;
  int own = 0;
  for (const auto& entry : entries) {
    if (entry.established && is_on_port(entry)) ++accepted;
    if (entry.established && !is_on_port(entry) && entry.peer_port == port && contains(held, entry.link)) ++own;
  }
  holder.clients = holder.listening ? std::max(0, clients_other_than_doctors(port).value_or(accepted) - own) : 0;
  return holder;
}

}  // namespace ddpdoctor
