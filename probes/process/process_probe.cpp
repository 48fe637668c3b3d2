#include "probes/process/process_probe.h"

#include <algorithm>
#include <map>
#include <set>
#include <thread>

#include <fmt/format.h>

#include "probes/process/sockets.h"
#include "probes/process/tree.h"
#include "system/files.h"
#include "system/process/process_stat.h"

namespace ddpdoctor {
namespace {

std::string proc_file(int pid, std::string_view name) {
  return read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

std::uint64_t number_after(const std::string& text, std::string_view label) {
  const auto all = words(text);
  const auto at = std::ranges::find(all, label);
  return all.end() - at < 2 ? 0 : static_cast<std::uint64_t>(parse_integer(at[1]).value_or(0));
}

// Empty where it has gone.
std::string state_of(int pid) {
  const auto stat = process_stat(std::to_string(pid));
  return stat.empty() || stat.front() == "Z" ? "" : stat.front();
}

struct Counters {
  Duration cpu{};
  Bytes io = 0;
  std::uint64_t wakeups = 0;
};

Counters counters_of(int pid) {
  const auto io = proc_file(pid, "io");
  return {cpu_time(process_stat(std::to_string(pid))), number_after(io, "rchar:") + number_after(io, "wchar:"),
          number_after(proc_file(pid, "status"), "voluntary_ctxt_switches:")};
}

// Each process's counters at the start, and the states that it was seen in.
class Vigil {
 public:
  explicit Vigil(const std::vector<Family>& families) {
    for (const auto& family : families) {
      watched_[family.head.pid].first = counters_of(family.head.pid);
      for (const int pid : family.helpers) watched_[pid].first = counters_of(pid);
    }
  }

  void keep(Duration interval) {
    constexpr int looks = 8;
    const auto start = Clock::now();
    for (int look = 1; look <= looks; ++look) {
      std::this_thread::sleep_until(start + (interval * look / looks));
      for (auto& [pid, each] : watched_) each.states.insert(state_of(pid));
    }
    for (auto& [pid, each] : watched_) each.last = counters_of(pid);
    length_ = since(start);
  }

  void describe(Family& family) const {
    auto& head = family.head;
    const auto& own = watched_.at(head.pid);
    head.is_stopped = own.states == std::set<std::string>{"T"} || own.states == std::set<std::string>{"t"};
    head.wakeups = rise(own.first.wakeups, own.last.wakeups);
    family.helpers.push_back(head.pid);
    for (const int pid : family.helpers) {
      const auto& [first, last, states] = watched_.at(pid);
      head.cpus += seconds(rise(first.cpu, last.cpu)) / seconds(length_);
      head.io += rise(first.io, last.io);
      // One that reads a slow disk is in this state too, but wakes for each piece.
      if (states == std::set<std::string>{"D"} && first.wakeups == last.wakeups) head.blocked_pid = pid;
    }
    head.wait_channel = proc_file(head.blocked_pid.value_or(head.pid), "wchan").substr(0, 64);
    if (head.wait_channel == "0") head.wait_channel.clear();
  }

 private:
  struct Watched {
    Counters first;
    Counters last;
    std::set<std::string> states;
  };

  // One that has ended has no counters.
  template <class T>
  static T rise(T from, T to) {
    return to > from ? to - from : T{};
  }

  std::map<int, Watched> watched_;
  Duration length_{};
};

void count_connections(Family& family) {
  auto& head = family.head;
  const auto pid = std::to_string(head.pid);
  const auto files = open_files(pid);
  const std::set<std::string> held(files.begin(), files.end());
  auto sockets = tcp_sockets(pid);
  std::erase_if(sockets, [&](const TcpSocket& each) { return !held.contains(each.link); });
  head.connections = static_cast<int>(std::ranges::count_if(sockets, &TcpSocket::established));
  for (const auto& listener : sockets) {
    if (!listener.listening || (family.store_port != 0 && family.store_port != listener.port)) continue;
    const auto is_client = [&](const TcpSocket& each) { return each.established && each.port == listener.port; };
    head.store_clients =
        std::max(head.store_clients.value_or(0), static_cast<int>(std::ranges::count_if(sockets, is_client)));
  }
}

void watch_ranks(Duration interval, Duration limit, const ChildTask<ProcessList>::Report& report) {
  const auto deadline = Clock::now() + interval + (limit / 2);
  auto tree = find_job_processes();
  ProcessList list{.is_complete = tree.is_whole, .in_other_containers = tree.in_other_containers, .watched = interval};
  if (tree.families.empty()) return report(list);
  Vigil vigil(tree.families);
  vigil.keep(interval);
  for (auto& family : tree.families) {
    if (state_of(family.head.pid).empty()) continue;
    vigil.describe(family);
    count_connections(family);
    list.processes.push_back(std::move(family.head));
  }
  report(list);
  list.has_py_spy = has_py_spy(deadline);
  for (auto& process : list.processes) {
    if (!list.has_py_spy || process.is_launcher) continue;
    if (Clock::now() < deadline) read_stack(process, std::min(deadline, Clock::now() + 5s));
    if (process.stack.empty() && process.stack_error.empty()) process.stack_error = "py-spy gave none in time";
  }
  report(list);
}

}  // namespace

ProcessProbe::ProcessProbe(EventLoop& loop, Duration interval, Duration limit, std::function<void(ProcessList)> done)
    : ChildTask(
          loop, interval + limit, [=](const auto& report) { watch_ranks(interval, limit, report); },
          [done = std::move(done)](ChildResult<ProcessList> outcome) { done(std::move(outcome.value)); }) {}

}  // namespace ddpdoctor
