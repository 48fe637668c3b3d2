#include "probes/network/link_probe.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <stdexcept>

#include "facts/limits.h"
#include "probes/network/greeting.h"
#include "probes/network/payload.h"
#include "system/files.h"
#include "system/network/frame.h"
#include "system/network/socket.h"

namespace ddpdoctor {
namespace {

constexpr std::string_view ping = "p";
constexpr std::string_view go = "g";
constexpr int most_pings = 31;
// Each end sleeps until this much can be moved, so that on a slow link it hardly needs a CPU.
constexpr int batch = 256 << 10;

std::string challenge(const std::string& nonce) { return "link " + nonce; }

// Tells how this process has spent its time since then.
class CpuUse {
 public:
  bool is_starved() const { return 4 * (time_spent(in_queue) - queued_) > Clock::now() - start_; }
  bool fills_a_core() const { return 5 * (time_spent(running) - run_) > 4 * (Clock::now() - start_); }

 private:
  static constexpr std::size_t running = 0;
  static constexpr std::size_t in_queue = 1;

  static Latency time_spent(std::size_t field) {
    const auto fields = words(read_file("/proc/self/schedstat").value_or(""));
    return Latency(fields.size() > field ? parse_integer(fields[field]).value_or(0) : 0);
  }

  Instant start_ = Clock::now();
  Latency run_ = time_spent(running);
  Latency queued_ = time_spent(in_queue);
};

// Blocking calls on a socket, each with a deadline. They throw std::runtime_error.
class Wire {
 public:
  Wire(Fd socket, Duration patience) : socket_(std::move(socket)), patience_(patience) {}

  int fd() const { return socket_.get(); }

  template <class Value>
  void set(int level, int name, const Value& value) const {
    ::setsockopt(fd(), level, name, &value, sizeof value);
  }

  // Which of them happened by then.
  int await(short events, Instant deadline) const {
    pollfd wanted{.fd = fd(), .events = events};
    const auto left = std::max(std::chrono::ceil<Duration>(deadline - Clock::now()), 0ms);
    ::poll(&wanted, 1, static_cast<int>(left.count()));
    return wanted.revents;
  }

  void require(short events) const {
    if (await(events, Clock::now() + patience_) == 0) throw std::runtime_error("no answer came");
  }

  std::string read(std::size_t count) const {
    std::string bytes(count, '\0');
    for (std::size_t done = 0; done < count;) {
      require(POLLIN);
      done += moved(::recv(fd(), &bytes[done], count - done, 0));
    }
    return bytes;
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      require(POLLOUT);
      bytes.remove_prefix(offer(bytes));
    }
  }

  // The kernel won't join these bytes to the next in one packet.
  std::size_t offer(std::string_view bytes) const {
    return moved(::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_EOR));
  }

  // Counts what comes until then, without copying it.
  Bytes discard_until(Instant end) const {
    Bytes bytes = 0;
    do {
      await(POLLIN, end);
      bytes += moved(::recv(fd(), nullptr, 64 << 20, MSG_TRUNC));
    } while (Clock::now() < end);
    return bytes;
  }

 private:
  static std::size_t moved(ssize_t count) {
    if (count == 0) throw std::runtime_error("the connection was closed");
    if (count < 0 && errno != EAGAIN && errno != EINTR) throw std::runtime_error(error_text(errno));
    return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }

  Fd socket_;
  Duration patience_;
};

void serve(const Wire& wire, const std::string& own_id, const std::string& token) {
  const auto greeting = Greeting::fresh("link", own_id);
  wire.write(greeting.bytes());
  if (!signature_matches(wire.read(signature_length), token, challenge(greeting.nonce))) return;
  for (int pings = 0; wire.read(1) == ping; ++pings) {
    if (pings == most_pings) return;
    wire.write(ping);
  }
  const auto length = std::min(Duration(from_big_endian(wire.read(4))), longest_link_test);
  wire.set(SOL_SOCKET, SO_RCVLOWAT, batch);
  // Slow start, and the burst that a rate limit allows, are over by then.
  wire.discard_until(Clock::now() + (length / 3));
  const CpuUse cpu;
  const auto start = Clock::now();
  const auto bytes = wire.discard_until(start + (length * 2 / 3));
  const auto took = microseconds(Clock::now() - start);
  wire.write(big_endian(static_cast<std::uint32_t>(bytes >> 10U)) + big_endian(static_cast<std::uint32_t>(took)) +
             big_endian(cpu.is_starved() ? 1 : 0));
  wire.discard_until(Clock::now() + longest_link_test);  // until the dialler hangs up
}

Wire dial(const LinkTarget& target) {
  auto socket = start_connect(target.endpoint);
  if (!socket.fd) throw std::runtime_error(error_text(socket.error));
  Wire wire(std::move(socket.fd), target.patience);
  const auto greeting = Greeting::parse(wire.read(Greeting::size));
  if (!greeting || greeting->id != target.id) throw std::runtime_error("another host answered");
  wire.write(sign(target.token, challenge(greeting->nonce)));
  wire.set(SOL_SOCKET, SO_LINGER, linger{1, 0});  // what is still unsent at the end must not crowd the next test
  return wire;
}

Latency median_latency(const Wire& wire) {
  std::vector<Latency> trips;
  for (const auto first = Clock::now(); trips.empty() || (trips.size() < most_pings && since(first) < 20ms);) {
    const auto start = Clock::now();
    wire.write(ping);
    wire.read(1);
    trips.emplace_back(Clock::now() - start);
  }
  std::ranges::sort(trips);
  return trips[trips.size() / 2] / 2;
}

LinkResult stream(const Wire& wire, const LinkTarget& target, std::uint32_t piece) {
  wire.set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 2 * batch);
  const auto data = payload(piece);
  wire.write(std::string(go) + big_endian(static_cast<std::uint32_t>(target.length.count())));
  const CpuUse cpu;
  for (const auto deadline = Clock::now() + target.length + target.patience;
       wire.await(POLLIN | POLLOUT, deadline) == POLLOUT && Clock::now() < deadline;) {
    wire.offer(data);
  }
  const auto answer = wire.read(12);
  tcp_info info{};
  socklen_t size = sizeof info;
  ::getsockopt(wire.fd(), IPPROTO_TCP, TCP_INFO, &info, &size);
  const Bytes bytes = std::max<Bytes>(from_big_endian(answer), 1) << 10U;
  // A segment that the receiver got twice was late, not lost.
  return {.rate = Rate::of(bytes, std::chrono::microseconds(from_big_endian(answer.substr(4)))),
          .losses = {info.tcpi_data_segs_out,
                     info.tcpi_total_retrans - std::min(info.tcpi_dsack_dups, info.tcpi_total_retrans)},
          .was_starved = cpu.is_starved() || from_big_endian(answer.substr(8)) != 0,
          .was_cpu_bound = cpu.fills_a_core()};
}

// At full speed TCP fills queues until they drop, and offloads make a few large packets of many.
PacketLoss losses_when_paced(LinkTarget target, Rate full_rate) {
  const auto pace = std::clamp(full_rate * 0.25, Rate::from_megabits(1), Rate::from_megabits(100));
  target.length /= 2;
  const auto wire = dial(target);
  limit_pace(wire.fd(), pace);
  // At a low pace, only small packets are many enough to count.
  return stream(wire, target, pace < Rate::from_megabits(20) ? 200 : 1000).losses;
}

}  // namespace

void serve_link_tests(const Fd& listener, const std::string& own_id, const std::string& token) {
  pollfd wanted{.fd = listener.get(), .events = POLLIN};
  while (::poll(&wanted, 1, static_cast<int>(limits::longest_wait.count())) > 0) {
    auto socket = accept_tcp(listener.get());
    if (!socket.fd && !is_one_of(socket.error, {EAGAIN, ECONNABORTED})) return;
    try {
      if (socket.fd) serve(Wire(std::move(socket.fd), longest_link_test), own_id, token);
    } catch (const std::runtime_error&) {
      continue;  // which is also how a test ends
    }
  }
}

LinkResult test_link(const LinkTarget& target) {
  const auto at_full_speed = [&] {
    const auto wire = dial(target);
    const auto latency = median_latency(wire);
    auto result = stream(wire, target, payload_size);
    result.latency = latency;
    return result;
  };
  try {
    auto result = at_full_speed();
    result.losses = target.counts_losses ? losses_when_paced(target, result.rate) : PacketLoss{};
    return result;
  } catch (const std::runtime_error& error) {
    return {.error = error.what()};
  }
}

}  // namespace ddpdoctor
