#include "probes/gloo_rank.h"

#include <fmt/format.h>

#include "collectives/validation.h"
#include "system/codec.h"

namespace ddpdoctor {
namespace {

constexpr std::size_t small_count = (1 << 20) / sizeof(float);
constexpr std::size_t large_count = (4 << 20) / sizeof(float);
constexpr int timed_runs = 3;
constexpr Duration quick_start = 60ms;

class RankTest {
 public:
  RankTest(const ParentPipe& parent, int rank) : parent_(parent), rank_(rank) {}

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

  void exercise(Communicator& group) {
    std::vector<float> values(small_count);
    begin("broadcast");
    note(checked_broadcast(group, values).wrong);
    const auto start = Clock::now();
    time_allreduce(group, values);
    // A steadier figure is worth more runs only where they are quick, and every rank must agree that they are.
    std::array slow_ranks{since(start) > quick_start ? 1.0F : 0.0F};
    group.allreduce_sum(slow_ranks);
    if (slow_ranks[0] != 0) return;
    values.resize(large_count);
    run_.bus_bandwidth = {};
    for (int i = 0; i < timed_runs; ++i) time_allreduce(group, values);
  }

  void fail(RankFault fault, std::string message) {
    constexpr std::size_t longest_message = 500;
    message.resize(std::min(message.size(), longest_message));
    if (run_.failures.empty()) run_.failures.push_back({rank_, fault, step_, std::move(message)});
  }

  // Peers may still be reading from this rank, so it stays until the doctor ends it.
  void report_and_stay() const {
    parent_.send(encode(RankNews{run_}));
    parent_.receive();
  }

 private:
  void begin(std::string step) {
    step_ = std::move(step);
    parent_.send(encode(RankNews{step_}));
  }

  void time_allreduce(Communicator& group, std::span<float> values) {
    begin("allreduce");
    const auto result = checked_allreduce(group, values);
    note(result.wrong);
    run_.timed_bytes = values.size_bytes();
    run_.bus_bandwidth = std::max(run_.bus_bandwidth, result.bus_bandwidth);
  }

  void note(const std::optional<WrongValue>& wrong) {
    if (!wrong) return;
    fail(RankFault::wrong_value,
         fmt::format("element {} is {}, not {}", wrong->element, wrong->found, wrong->expected));
  }

  const ParentPipe& parent_;
  int rank_;
  std::string step_{opening_step};
  GlooRun run_;
};

}  // namespace

void run_gloo_rank(const ParentPipe& parent, const IpAddress& address, int rank, int size, Duration timeout) {
  RankTest test(parent, rank);
  std::optional<GlooCommunicator> group;
  try {
    group.emplace(address, rank, size, timeout);
    test.connect(*group);
    test.exercise(*group);
  } catch (const CollectiveTimeout& failure) {
    test.fail(RankFault::timeout, failure.what());
  } catch (const CollectiveCutOff& failure) {
    test.fail(RankFault::cut_off, failure.what());
  } catch (const std::exception& failure) {
    test.fail(RankFault::error, failure.what());
  }
  test.report_and_stay();
}

}  // namespace ddpdoctor
