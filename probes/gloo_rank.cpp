#include "probes/gloo_rank.h"

#include <fmt/format.h>

#include "collectives/measure.h"
#include "system/codec.h"
#include "system/containers.h"

namespace ddpdoctor {
namespace {

class RankWork {
 public:
  RankWork(const ParentPipe& parent, int rank) : parent_(parent), rank_(rank) {}

  void connect(GlooCommunicator& group) {
    GlooTickets tickets;
    for (int peer = 0; peer < group.size(); ++peer) tickets.push_back(peer == rank_ ? 0 : group.ticket_for(peer));
    parent_.send(encode(RankNews{tickets}));
    const auto peers = decode<GlooPeers>(parent_.receive().value_or("")).value_or(GlooPeers{});
    for (int peer = 0; peer < group.size(); ++peer) {
      if (peer == rank_) continue;
      begin(fmt::format("connecting to rank {}", peer));
      const auto i = static_cast<std::size_t>(peer);
      group.connect(peer, peers.addresses.at(i), peers.tickets.at(i));
    }
  }

  void test(Communicator& group, GlooRun& run) {
    constexpr Duration quick_start = 60ms;
    constexpr int timed_runs = 3;
    Workbench bench(group);
    checked(bench, Collective::broadcast, 1 << 20, run);
    // A steadier figure is worth more runs only where they are quick, and every rank must agree that they are.
    if (any_rank(group, checked(bench, Collective::allreduce, 1 << 20, run) > quick_start)) return;
    run.bus_bandwidth = {};
    for (int i = 0; i < timed_runs; ++i) checked(bench, Collective::allreduce, 4 << 20, run);
  }

  void perform(Workbench& bench, const RankTask& task, const Method& method, TaskResult& result) {
    const auto alive = [this] { begin(step_); };
    bench.group().set_timeout(task.limit);
    if (!task.step) {
      begin("the point-to-point test");
      if (const auto hop = measure_hops(bench.group(), task.hops, alive)) result.hops = {*hop};
      return;
    }
    begin("the out-of-place half");
    result.out_of_place = measure(bench, *task.step, Placement::out_of_place, method, alive);
    begin("the in-place half");
    result.in_place = measure(bench, *task.step, Placement::in_place, method, alive);
  }

  // Runs `work`, and sends the result that it fills in, with its failure if it throws.
  template <class Result, class Work>
  void report(const Work& work) {
    Result result;
    const auto fail = [&](RankFault fault, std::string_view message) {
      constexpr std::size_t longest_message = 500;
      result.failures.push_back({rank_, fault, step_, std::string(message.substr(0, longest_message))});
    };
    try {
      work(result);
    } catch (const CollectiveTimeout& failure) {
      fail(RankFault::timeout, failure.what());
    } catch (const CollectiveCutOff& failure) {
      fail(RankFault::cut_off, failure.what());
    } catch (const std::exception& failure) {
      fail(RankFault::error, failure.what());
    }
    parent_.send(encode(RankNews{result}));
  }

 private:
  void begin(std::string step) {
    step_ = std::move(step);
    parent_.send(encode(RankNews{step_}));
  }

  Latency checked(Workbench& bench, Collective collective, Bytes size, GlooRun& run) {
    auto& group = bench.group();
    const auto step = Step::fitting({collective}, size, group.size());
    begin(std::string(name_of(collective)));
    bench.set_up(step, Placement::in_place);
    bench.fill();
    group.barrier();  // so that the time is not the slowest rank's filling
    const auto start = Clock::now();
    bench.run();
    const Latency took = Clock::now() - start;
    if (const auto wrong = bench.check().first; wrong && run.failures.empty()) {
      run.failures.push_back({rank_, RankFault::wrong_value, step_,
                              fmt::format("element {} is {}, not {}", wrong->element, wrong->found, wrong->expected)});
    }
    if (collective == Collective::allreduce) {
      run.timed_bytes = size;
      run.bus_bandwidth = std::max(run.bus_bandwidth, step.bus_bandwidth(group.size(), took));
    }
    return took;
  }

  static bool any_rank(Communicator& group, bool own_answer) {
    const auto answer = group.allocate(1);
    answer->store(0, std::array{static_cast<std::byte>(own_answer)});
    group.run({{Collective::allreduce, DataType::uint8, ReduceOp::max}, 1}, answer->bytes().data(),
              answer->bytes().data());
    return answer->load(0, 1).front() != std::byte{};
  }

  const ParentPipe& parent_;
  int rank_;
  std::string step_{opening_step};
};

}  // namespace

void TaskResult::add(const TaskResult& more) {
  out_of_place.add(more.out_of_place);
  in_place.add(more.in_place);
  append(hops, more.hops);
  append(failures, more.failures);
}

void run_gloo_rank(const ParentPipe& parent, const IpAddress& address, int rank, int size, Duration timeout,
                   const Method& method) {
  RankWork work(parent, rank);
  std::optional<GlooCommunicator> group;
  work.report<GlooRun>([&](GlooRun& run) {
    group.emplace(address, rank, size, timeout, method.algorithm);
    work.connect(*group);
    work.test(*group, run);
  });
  // Peers may still be reading from this rank, so it stays until the doctor ends it.
  std::optional<Workbench> bench;
  while (const auto task = decode<RankTask>(parent.receive().value_or(""))) {
    work.report<TaskResult>([&](TaskResult& result) {
      if (!bench) bench.emplace(group.value());
      work.perform(*bench, *task, method, result);
    });
  }
}

}  // namespace ddpdoctor
