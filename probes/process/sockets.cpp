#include "probes/process/sockets.h"

#include <unistd.h>

#include <charconv>

#include <fmt/format.h>

#include "system/files.h"

namespace ddpdoctor {
namespace {

Port port_in(std::string_view endpoint) {
  endpoint.remove_prefix(endpoint.rfind(':') + 1);
  Port port = 0;
  std::from_chars(endpoint.begin(), endpoint.end(), port, 16);
  return port;
}

}  // namespace

std::vector<TcpSocket> tcp_sockets(std::string_view pid) {
  constexpr std::size_t largest_table = 16 << 20;
  std::vector<TcpSocket> sockets;
  for (const char* table : {"tcp", "tcp6"}) {
    const auto text = read_file(fmt::format("/proc/{}/net/{}", pid, table), largest_table).value_or("");
    for (const auto& line : split(text, '\n')) {
      const auto column = words(line);
      // Inode 0 is closed, or not yet accepted.
      if (column.size() < 10 || !all_digits(column[9]) || column[9] == "0") continue;
      sockets.push_back({port_in(column[1]), port_in(column[2]), column[3] == "0A", column[3] == "01", column[7],
                         fmt::format("socket:[{}]", column[9])});
    }
  }
  return sockets;
}

Strings open_files(std::string_view pid) {
  Strings links;
  const auto folder = fmt::format("/proc/{}/fd/", pid);
  for (const auto& fd : list_folder(folder)) {
    std::array<char, 64> target{};
    if (::readlink((folder + fd).c_str(), target.data(), target.size() - 1) > 0) links.emplace_back(target.data());
  }
  return links;
}

}  // namespace ddpdoctor
