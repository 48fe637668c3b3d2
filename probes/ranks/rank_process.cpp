#include "probes/ranks/rank_process.h"

#include "collectives/backends.h"
#include "collectives/measure.h"
#include "probes/nccl/debug_log.h"
#include "system/codec.h"
#include "system/containers.h"
#include "system/process/process_stat.h"
#include "workloads/replica.h"

namespace ddpdoctor {
namespace {

class RankWork {
 public:
  RankWork(const ParentPipe& parent, int rank) : parent_(parent), rank_(rank) {}

  // `members` are the group's ranks among all, which are more where a sweep is split.
  void connect(Communicator& group, const std::vector<int>& members, int world_size) {
    Tickets tickets(static_cast<std::size_t>(world_size));
    for (int peer = 0; peer < group.size(); ++peer) {
      if (peer != group.rank())
        tickets.at(static_cast<std::size_t>(members.at(static_cast<std::size_t>(peer)))) = group.ticket_for(peer);
    }
    parent_.send(encode(RankNews{tickets}));
    const auto all = decode<RankPeers>(parent_.receive().value_or("")).value_or(RankPeers{});
    RankPeers peers;
    for (const int member : members) {
      peers.addresses.push_back(all.addresses.at(static_cast<std::size_t>(member)));
      peers.tickets.push_back(all.tickets.at(static_cast<std::size_t>(member)));
    }
    group.join(peers, [this](std::string step) { begin(std::move(step)); });
  }

  void test(Workbench& bench, const RankPlace& place, GroupRun& run) {
    if (place.fabric != Fabric::gloo_ibverbs) checked(bench, Collective::broadcast, 1 << 20, run);
    if (place.finds_gaps) run.gaps = find_gaps(bench, [this](std::string step) { begin(std::move(step)); });
    const auto first = checked(bench, Collective::allreduce, 1 << 20, run);
    if (place.fabric == Fabric::nccl) return try_larger_sizes(bench, run);
    if (place.finds_gaps) return;  // two ranks of one member say nothing of speed
    // A steadier figure is worth more runs only where they are quick, and every rank must agree that they are.
    constexpr Duration quick_start = 60ms;
    constexpr int timed_runs = 3;
    if (any_rank(bench.group(), first > quick_start)) return;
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
    result.out_of_place = measure(bench, *task.step, Place::out_of_place, method, alive);
    begin("the in-place half");
    result.in_place = measure(bench, *task.step, Place::in_place, method, alive);
    for (auto* half : {&result.out_of_place, &result.in_place}) {
      half->ranks.front().rank = rank_;
      if (half->wrong.first) half->wrong.first->rank = rank_;
    }
  }

  void train(Communicator& group, std::optional<Replica>& replica, const RankPlace& place, const RankSetting& setting,
             const Round& round, TaskResult& result) {
    if (!replica) {
      begin(std::string(loading_step));
      replica.emplace(group, setting.training.value(), place.threads,
                      [this](std::string step) { begin(std::move(step)); });
    }
    result.rounds = {replica->perform(round)};
  }

  // Runs `work`, and sends the result that it fills in, with its failure if it throws. False if it did.
  template <class Result, class Work>
  bool report(const Work& work) {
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
      fail(step_ == loading_step ? RankFault::exception : RankFault::error, failure.what());
    }
    parent_.send(encode(RankNews{result}));
    return std::ranges::none_of(result.failures, &RankFailure::ends_the_rank);
  }

 private:
  void begin(std::string step) {
    step_ = std::move(step);
    parent_.send(encode(RankNews{step_}));
  }

  // NCCL chooses an algorithm by the size, and connects each at its first use. The largest is past DDP's bucket, and is
  // left out only where it would take long. The first of each size includes the connecting.
  void try_larger_sizes(Workbench& bench, GroupRun& run) {
    checked(bench, Collective::allreduce, 4 << 20, run);
    const bool is_slow = checked(bench, Collective::allreduce, 4 << 20, run) > 30ms;
    if (!any_rank(bench.group(), is_slow)) checked(bench, Collective::allreduce, 64 << 20, run);
  }

  Latency checked(Workbench& bench, Collective collective, Bytes size, GroupRun& run) {
    auto& group = bench.group();
    const auto step = Step::fitting({collective}, size, group.size());
    begin(std::string(name_of(collective)));
    bench.set_up(step, Place::in_place);
    const auto demand_before = own_cpu_demand();
    bench.fill();
    group.barrier();  // so that the time is not the slowest rank's filling
    const auto start = Clock::now();
    bench.run();
    const Latency took = Clock::now() - start;
    const auto demand = own_cpu_demand();
    if (const auto wrong = bench.check().first; wrong && run.failures.empty()) {
      run.failures.push_back({rank_, RankFault::wrong_value, step_, wrong->text()});
    }
    if (collective == Collective::allreduce) {
      run.timed_bytes = size;
      const auto rate = step.bus_bandwidth(group.size(), took);
      if (rate > run.bus_bandwidth && demand && demand_before)
        run.cpu_demand = seconds(*demand - *demand_before) / seconds(took);
      run.bus_bandwidth = std::max(run.bus_bandwidth, rate);
    }
    return took;
  }

  static bool any_rank(Communicator& group, bool own_answer) {
    const auto answer = group.allocate(1);
    answer->store(0, std::array{static_cast<std::byte>(own_answer)});
    group.run({{Collective::allreduce, DataType::uint8, ReduceOp::max}, 1}, answer->bytes().data(),
              answer->bytes().data());
    const bool any = answer->load(0, 1).front() != std::byte{};
    group.barrier();  // a library that registers memory may still be sending from it
    return any;
  }

  const ParentPipe& parent_;
  int rank_;
  std::string step_{opening_step};
};

// The members go in the reverse of this order, which is that of their needs.
struct RankParts {
  std::unique_ptr<CudaDriver> driver;
  std::optional<GpuLane> lane;
  std::unique_ptr<Communicator> group;
  std::optional<Workbench> bench;
  std::optional<Replica> replica;
  std::vector<int> members;

  void open(const RankPlace& place, std::size_t local_rank, const RankSetting& setting) {
    const int among_all = place.first_rank + static_cast<int>(local_rank);
    members = setting.split.group_of(among_all, place.world_size);
    const auto rank = static_cast<int>(std::ranges::find(members, among_all) - members.begin());
    const auto size = static_cast<int>(members.size());
    if (local_rank < place.gpus.size()) {
      driver = load_cuda();
      lane.emplace(*driver, place.gpus[local_rank], setting.timeout);
    }
    if (place.fabric == Fabric::nccl) {
      change_process_environment(place.changes);
      // It overrules what the caller asks for. From 2.23 on, each call that doesn't block starts a thread, which must
      // not be part of a figure: a sweep's start has just been tried, and the watchdog bounds its calls.
      change_process_environment({{"NCCL_COMM_BLOCKING", place.is_timed ? "1" : "0"}});
      capture_nccl_log();
      group = nccl_communicator(load_nccl(setting.nccl_path), lane.value(), rank, size);
    } else {
      group =
          place.fabric == Fabric::gloo_tcp
              ? gloo_over_tcp(place.address, rank, size, setting.timeout, setting.method.algorithm)
              : gloo_over_ibverbs(setting.ports.at(place.rail.port), place.rail.gid_index, rank, size, setting.timeout);
      if (lane) group = staged_through_host(std::move(group), *lane);
    }
    bench.emplace(*group, place.is_timed && !place.engine ? setting.method.registration : BufferRegistration::none);
  }
};

}  // namespace

void TaskResult::add(const TaskResult& more) {
  out_of_place.add(more.out_of_place);
  in_place.add(more.in_place);
  append(hops, more.hops);
  append(failures, more.failures);
  append(rounds, more.rounds);
}

void run_rank(const ParentPipe& parent, const RankPlace& place, int local_rank, const RankSetting& setting) {
  RankWork work(parent, place.first_rank + local_rank);
  RankParts parts;
  bool is_sound = work.report<GroupRun>([&](GroupRun& run) {
    parts.open(place, static_cast<std::size_t>(local_rank), setting);
    work.connect(*parts.group, parts.members, place.world_size);
    work.test(*parts.bench, place, run);
  });
  while (is_sound) {
    const auto task = decode<RankTask>(parent.receive().value_or(""));
    is_sound = task && work.report<TaskResult>([&](TaskResult& result) {
      task->round ? work.train(*parts.group, parts.replica, place, setting, *task->round, result)
                  : work.perform(*parts.bench, *task, setting.method, result);
    });
  }
  // The failure is reported first, since an abort can hang too. It stops NCCL's kernels from spinning.
  parts.replica.reset();
  if (place.fabric == Fabric::nccl) parts.group.reset();
  // Peers may still be reading from this rank, so it stays until the doctor ends it.
  while (parent.receive()) {
  }
}

}  // namespace ddpdoctor
