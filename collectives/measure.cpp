#include "collectives/measure.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "facts/limits.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

class Pulse {
 public:
  explicit Pulse(const SignOfLife& alive) : alive_(alive) {}

  // The time now.
  Instant beat() {
    const auto now = Clock::now();
    if (now - last_ < 250ms) return now;
    alive_();
    return last_ = now;
  }

 private:
  const SignOfLife& alive_;
  Instant last_ = Clock::now();
};

Timings timed_loop(Workbench& bench, const Step& step, const Method& method, Pulse& pulse) {
  auto& group = bench.group();
  const auto iterations = static_cast<std::size_t>(method.iterations);
  const auto sample_every = (iterations + limits::samples - 1) / limits::samples;
  Timings timings;
  timings.samples.reserve((iterations / sample_every) + 1);
  Latency own_total{};
  Latency draining{};
  group.barrier();
  auto start = Clock::now();
  for (std::size_t i = 0; i < iterations; ++i) {
    auto end = start;
    for (int grouped = 0; grouped < method.grouped; ++grouped) {
      bench.run();
      if (method.blocking == Blocking::barrier_each) group.barrier();
      end = pulse.beat();
    }
    own_total += end - start;
    if (i % sample_every == 0) timings.samples.push_back((end - start) / method.grouped);
    if (method.blocking == Blocking::untimed_barrier) {
      group.barrier();
      const auto all_done = Clock::now();
      draining += all_done - std::exchange(end, all_done);
    }
    start = end;
  }
  group.barrier();
  if (method.blocking == Blocking::none || method.blocking == Blocking::wait_each) draining += Clock::now() - start;
  // A rank that only sends is done once the kernel has its data, which would make the link look faster than it is.
  const auto total = has_root(step.operation.collective) ? own_total + draining : own_total;
  const auto operations = std::int64_t{method.iterations} * method.grouped;
  timings.ranks = {{group.rank(), total / operations, own_total / operations}};
  return timings;
}

// The time of one operation while they follow each other on the GPU, with no wait for the host in between.
Latency queued_time(Workbench& bench, const Method& method, Latency alone, Pulse& pulse) {
  // A wait now and then keeps the deadline that of one operation, and costs nothing beside such a batch.
  constexpr Latency batch_time = 250ms;
  const auto batch = std::clamp<std::int64_t>(batch_time / std::max(alone * method.grouped, Latency{1}), 1, 1000);
  auto& group = bench.group();
  group.barrier();
  const auto start = Clock::now();
  for (int done = 1; done <= method.iterations; ++done) {
    bench.start_together(method.grouped);
    if (done % batch != 0 && done != method.iterations) continue;
    group.wait();
    pulse.beat();
  }
  return (Clock::now() - start) / (std::int64_t{method.iterations} * method.grouped);
}

// The same with all iterations in one graph, as nccl-tests' -G has them.
Latency graph_time(Workbench& bench, const Method& method, Latency alone, Pulse& pulse) {
  auto& group = bench.group();
  const auto operations = std::int64_t{method.iterations} * method.grouped;
  const auto launch = group.record([&] {
    for (int i = 0; i < method.iterations; ++i) {
      bench.start_together(method.grouped);
      pulse.beat();
    }
  });
  const auto batch = std::clamp<std::int64_t>(250ms / std::max(alone * operations, Latency{1}), 1, 100);
  group.barrier();
  const auto start = Clock::now();
  for (int done = 1; done <= method.graph_launches; ++done) {
    launch();
    if (done % batch == 0 || done == method.graph_launches)
      group.wait_long(std::chrono::ceil<Duration>(alone * operations * batch), [&] { pulse.beat(); });
  }
  return (Clock::now() - start) / (operations * method.graph_launches);
}

// Single iterations can't be told apart in a queue, so the samples come from a pass that waits for each.
Timings queued_loop(Workbench& bench, const Step& step, const Method& method, Pulse& pulse) {
  const Method waiting{.iterations = std::min(method.iterations, static_cast<int>(limits::samples)),
                       .blocking = Blocking::wait_each};
  auto timings = timed_loop(bench, step, waiting, pulse);
  auto& own = timings.ranks.front();
  own.time = own.own_time = (method.graph_launches > 0 ? graph_time : queued_time)(bench, method, own.time, pulse);
  return timings;
}

// One direction of a connection. The sender announces each burst's length, and the receiver confirms its end.
class Bursts {
 public:
  // Each of NCCL's pieces is a launch and a wait, which at 400 Gbit/s would show beside 8 MiB.
  Bursts(Communicator& group, int peer)
      : group_(group), peer_(peer), chunk_(group.queues() ? 64 << 20 : 8 << 20), buffer_(group.allocate(chunk_)) {}

  Rate send(Pulse& pulse) {
    constexpr Latency long_enough = 60ms;
    // Bursts grow until one is long. That also spends TCP's slow start and a shaper's credit.
    Bytes length = 128 << 10;
    while (length < longest && time_of(length, pulse) < long_enough) length *= 2;
    Latency best = Latency::max();
    for (int i = 0; i < 3; ++i) best = std::min(best, time_of(length, pulse));
    announce(0);
    return Rate::of(length, best);
  }

  void receive(Pulse& pulse) {
    for (Bytes length = announced(); length > 0; length = announced()) {
      for (Bytes done = 0; done < length; done += chunk_) {
        group_.receive(buffer_->bytes().first(std::min(chunk_, length - done)), peer_);
        pulse.beat();
      }
      group_.send(note(), peer_);
    }
  }

 private:
  static constexpr Bytes longest = Bytes{4} << 30U;

  std::span<std::byte> note() { return buffer_->bytes().first(sizeof(Bytes)); }

  void announce(Bytes length) {
    buffer_->store(0, std::as_bytes(std::span(&length, 1)));
    group_.send(note(), peer_);
  }

  Bytes announced() {
    group_.receive(note(), peer_);
    Bytes length = 0;
    std::memcpy(&length, buffer_->load(0, sizeof length).data(), sizeof length);
    return std::min(length, longest);
  }

  Latency time_of(Bytes length, Pulse& pulse) {
    announce(length);
    const auto start = Clock::now();
    for (Bytes done = 0; done < length; done += chunk_) {
      group_.send(buffer_->bytes().first(std::min(chunk_, length - done)), peer_);
      pulse.beat();
    }
    group_.receive(note(), peer_);
    return Clock::now() - start;
  }

  Communicator& group_;
  int peer_;
  Bytes chunk_;
  std::unique_ptr<Buffer> buffer_;
};

}  // namespace

Timings measure(Workbench& bench, const Step& step, Place placement, const Method& method, const SignOfLife& alive) {
  Pulse pulse(alive);
  bench.set_up(step, placement);
  bench.fill();
  for (int i = 0; i <= method.warmups; ++i) {
    pulse.beat();
    bench.run();
  }
  if (method.graph_launches > 0 && !bench.group().queues())
    throw CollectiveUnsupported("-G captures NCCL's calls, and this is Gloo");
  const bool is_queued = bench.group().queues() && method.blocking == Blocking::none;
  auto timings = (is_queued ? queued_loop : timed_loop)(bench, step, method, pulse);
  for (int i = 0; i < method.checks && step.count > 0; ++i) {
    bench.fill();
    pulse.beat();
    if (method.graph_launches > 0) {
      const auto launch = bench.group().record([&] { bench.start_together(1); });
      launch();
      bench.group().wait();
    } else {
      bench.run();
    }
    timings.wrong.add(bench.check());
  }
  return timings;
}

std::optional<Hop> measure_hops(Communicator& group, const std::vector<Hop>& hops, const SignOfLife& alive) {
  Pulse pulse(alive);
  const auto* own =
      first_where(hops, [&](const Hop& hop) { return hop.from == group.rank() || hop.to == group.rank(); });
  if (own == nullptr) return std::nullopt;
  if (own->from == group.rank()) return Hop{own->from, own->to, Bursts(group, own->to).send(pulse)};
  Bursts(group, own->from).receive(pulse);
  return std::nullopt;
}

}  // namespace ddpdoctor
