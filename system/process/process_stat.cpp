#include "system/process/process_stat.h"

#include <unistd.h>

#include <ctime>

#include <fmt/format.h>

#include "system/files.h"

namespace ddpdoctor {
namespace {

Duration ticks_at(const Strings& stat, std::size_t field) {
  return Duration(field < stat.size() ? parse_integer(stat[field]).value_or(0) * 1000 / ::sysconf(_SC_CLK_TCK) : 0);
}

}  // namespace

Strings process_stat(std::string_view pid) {
  const auto stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  // They follow the name in brackets, which can itself hold spaces and brackets.
  return words(stat.substr(stat.rfind(')') + 1));
}

Duration process_age(const Strings& stat) {
  timespec uptime{};
  ::clock_gettime(CLOCK_BOOTTIME, &uptime);
  const auto age = std::chrono::seconds(uptime.tv_sec) - std::chrono::floor<std::chrono::seconds>(ticks_at(stat, 19));
  return std::max(age, 0s);
}

Duration cpu_time(const Strings& stat) { return ticks_at(stat, 11) + ticks_at(stat, 12); }

Duration children_cpu_time(const Strings& stat) { return ticks_at(stat, 13) + ticks_at(stat, 14); }

std::optional<Latency> own_cpu_demand() {
  Latency sum{};
  for (const auto& thread : list_folder("/proc/self/task")) {
    const auto times = words(read_file(fmt::format("/proc/self/task/{}/schedstat", thread)).value_or(""));
    if (times.size() >= 2) sum += Latency(parse_integer(times[0]).value_or(0) + parse_integer(times[1]).value_or(0));
  }
  return sum > 0ns ? std::optional(sum) : std::nullopt;
}

}  // namespace ddpdoctor
