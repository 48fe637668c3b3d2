#include "probes/gloo_probe.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "system/codec.h"

namespace ddpdoctor {

struct GlooProbe::Rank {
  Rank(EventLoop& loop, int rank) : number(rank), watchdog(loop) {}

  int number;
  Timer watchdog;
  bool busy = true;
  std::string step = "starting";
  GlooTickets tickets;
  std::optional<Child> child;
};

GlooProbe::GlooProbe(EventLoop& loop, const GlooPlace& place, int local_ranks, Duration timeout, const Method& method,
                     std::function<void(GlooOpened)> on_opened)
    : world_size_(place.world_size), timeout_(timeout), on_opened_(std::move(on_opened)) {
  for (int i = 0; i < local_ranks; ++i) {
    auto& rank = ranks_.emplace_back(loop, place.first_rank + i);
    rank.child.emplace(
        loop,
        [&](const ParentPipe& parent) {
          run_gloo_rank(parent, place.address, rank.number, world_size_, timeout, method);
        },
        Child::Handlers{
            [this, &rank](const std::string& body) { on_news(rank, body); },
            [this, &rank](const std::string& how) { fail(rank, RankFault::crashed, "its process " + how); }});
    watch(rank);
  }
}

GlooProbe::~GlooProbe() = default;

bool GlooProbe::run(const std::vector<IpAddress>& addresses, const std::vector<GlooTickets>& tickets,
                    std::function<void(GlooRun)> done) {
  const auto one_a_rank = [&](const auto& list) { return std::cmp_equal(list.size(), world_size_); };
  if (on_opened_ || has_run_ || tickets.size() != ranks_.size() || !one_a_rank(addresses) ||
      !std::ranges::all_of(tickets, one_a_rank)) {
    return false;
  }
  if (!run_.failures.empty()) {
    done(run_);
    return true;
  }
  has_run_ = true;
  on_finished_ = std::move(done);
  auto own_tickets = tickets.begin();
  for (auto& rank : ranks_) {
    rank.busy = true;
    if (rank.child) rank.child->send(encode(GlooPeers{addresses, *own_tickets++}));
    watch(rank);
  }
  return true;
}

bool GlooProbe::perform(const RankTask& task, std::function<void(TaskResult)> done) {
  if (!has_run_ || on_finished_ || on_performed_) return false;
  // A rank may have died since the last task.
  if (!result_.failures.empty()) {
    done(result_);
    return true;
  }
  on_performed_ = std::move(done);
  timeout_ = task.limit;
  result_ = {};
  for (auto& rank : ranks_) {
    rank.busy = true;
    if (rank.child) rank.child->send(encode(task));
    watch(rank);
  }
  return true;
}

void GlooProbe::watch(Rank& rank) {
  // Gloo's own timeout comes first in a rank that is merely waiting for another.
  rank.watchdog.start(timeout_ + 1s, [this, &rank] {
    if (!rank.child || !rank.child->is_suspended()) return fail(rank, RankFault::timeout, "it did not end in time");
    fail(rank, RankFault::stalled, fmt::format("its process (pid {}) stopped running", rank.child->pid()));
  });
}

void GlooProbe::on_news(Rank& rank, const std::string& body) {
  auto news = decode<RankNews>(body);
  if (!news) return fail(rank, RankFault::crashed, "its process sent a damaged message");
  if (auto* step = std::get_if<std::string>(&*news)) {
    rank.step = std::move(*step);
    return watch(rank);
  }
  if (auto* tickets = std::get_if<GlooTickets>(&*news)) rank.tickets = std::move(*tickets);
  if (const auto* result = std::get_if<TaskResult>(&*news)) result_.add(*result);
  if (const auto* result = std::get_if<GlooRun>(&*news)) {
    run_.failures.insert(run_.failures.end(), result->failures.begin(), result->failures.end());
    if (run_.timed_bytes == 0 || result->bus_bandwidth < run_.bus_bandwidth) run_.bus_bandwidth = result->bus_bandwidth;
    run_.timed_bytes = result->timed_bytes;
  }
  settle(rank);
}

void GlooProbe::fail(Rank& rank, RankFault fault, const std::string& message) {
  run_.failures.push_back({rank.number, fault, rank.step, message});
  result_.failures.push_back(run_.failures.back());
  rank.child.reset();
  settle(rank);
}

void GlooProbe::settle(Rank& rank) {
  rank.busy = false;
  rank.watchdog.cancel();
  // After a crash the other ranks can only wait in vain.
  const bool crashed = std::ranges::count(run_.failures, RankFault::crashed, &RankFailure::fault) > 0;
  if (!crashed && std::ranges::any_of(ranks_, &Rank::busy)) return;
  if (on_opened_) {
    GlooOpened opened{.failures = run_.failures};
    for (auto& each : ranks_) opened.tickets.push_back(std::move(each.tickets));
    std::exchange(on_opened_, nullptr)(std::move(opened));
  } else if (on_finished_) {
    std::exchange(on_finished_, nullptr)(run_);
  } else if (on_performed_) {
    std::exchange(on_performed_, nullptr)(result_);
  }
}

}  // namespace ddpdoctor
