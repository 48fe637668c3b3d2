#include "probes/ranks/rank_pool.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include <fmt/format.h>

#include "probes/nccl/debug_log.h"
#include "probes/torch/torch_rank.h"
#include "system/codec.h"
#include "system/containers.h"

namespace ddpdoctor {

struct RankPool::Rank {
  Rank(EventLoop& loop, int rank) : number(rank), watchdog(loop) {}

  int number;
  Timer watchdog;
  bool busy = true;
  bool has_failed = false;  // what its process does afterwards adds nothing
  std::string step = "starting";
  Tickets tickets;
  std::optional<Child> child;
};

RankPool::RankPool(EventLoop& loop, const RankPlace& place, const RankSetting& setting,
                   std::function<void(RanksOpened)> on_opened)
    : world_size_(place.world_size),
      is_nccl_(place.fabric == Fabric::nccl),
      timeout_(setting.timeout),
      grace_(loop),
      on_opened_(std::move(on_opened)) {
  const auto run = place.engine == Engine::torch ? run_torch_rank : run_rank;
  for (int i = 0; i < place.ranks; ++i) {
    auto& rank = ranks_.emplace_back(loop, place.first_rank + i);
    rank.child.emplace(
        loop, [&](const ParentPipe& parent) { run(parent, place, i, setting); },
        Child::Handlers{[this, &rank](const std::string& body) { on_news(rank, body); },
                        [this, &rank](const Exit& how) { on_exit(rank, how); }});
    if (place.is_timed && !place.engine) run_.pids.push_back(rank.child->pid());
    watch(rank);
  }
}

RankPool::~RankPool() = default;

bool RankPool::run(const std::vector<IpAddress>& addresses, const std::vector<Tickets>& tickets,
                   std::function<void(GroupRun)> done) {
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
    if (rank.child) rank.child->send(encode(RankPeers{addresses, *own_tickets++}));
    watch(rank);
  }
  return true;
}

bool RankPool::perform(const RankTask& task, std::function<void(TaskResult)> done) {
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

void RankPool::watch(Rank& rank) {
  // The library's own timeout comes first in a rank that is merely waiting for another.
  rank.watchdog.start(timeout_ + 1s, [this, &rank] {
    if (!rank.child || !rank.child->is_suspended()) return fail(rank, RankFault::timeout, "it did not end in time");
    fail(rank, RankFault::stalled, fmt::format("its process (pid {}) stopped running", rank.child->pid()));
  });
}

void RankPool::on_news(Rank& rank, const std::string& body) {
  auto news = decode<RankNews>(body);
  if (!news) return fail(rank, RankFault::crashed, "its process sent a damaged message");
  if (auto* step = std::get_if<std::string>(&*news)) {
    rank.step = std::move(*step);
    return watch(rank);
  }
  if (auto* tickets = std::get_if<Tickets>(&*news)) rank.tickets = std::move(*tickets);
  if (auto* result = std::get_if<TaskResult>(&*news)) {
    for (auto& failure : result->failures) failure = explained(rank, failure);
    result_.add(*result);
  }
  if (auto* result = std::get_if<GroupRun>(&*news)) {
    for (auto& failure : result->failures) failure = explained(rank, failure);
    run_.add(*result);
    read_log(rank);
  }
  settle(rank);
}

void RankPool::on_exit(Rank& rank, const Exit& how) {
  const auto last_words = is_nccl_ ? "" : last_line(rank.child->output());
  fail(rank, RankFault::crashed, "its process " + how.text + (last_words.empty() ? "" : ", after " + shown(last_words)),
       how.signal == SIGKILL);
}

RankFailure RankPool::explained(Rank& rank, RankFailure failure) const {
  rank.has_failed = rank.has_failed || failure.ends_the_rank();
  if (is_nccl_ && rank.child) failure.warnings = warnings_in(rank.child->output());
  return failure;
}

void RankPool::read_log(const Rank& rank) {
  if (!is_nccl_ || !rank.child) return;
  const auto log = rank.child->output();
  for (const auto& name : transports_in(log)) add_unique(run_.transports, name);
  auto routes = routes_in(log);
  routes.local_rank = rank.number - ranks_.front().number;
  std::erase_if(run_.routes, [&](const RankRoutes& earlier) { return earlier.local_rank == routes.local_rank; });
  if (routes.nvls != Nvls::unknown || !routes.nics.empty()) run_.routes.push_back(std::move(routes));
  std::ranges::sort(run_.routes, {}, &RankRoutes::local_rank);
}

void RankPool::fail(Rank& rank, RankFault fault, const std::string& message, bool was_killed) {
  if (rank.has_failed) return rank.child.reset();
  run_.failures.push_back(explained(rank, {.rank = rank.number,
                                           .fault = fault,
                                           .step = rank.step,
                                           .message = message,
                                           .is_silent = fault == RankFault::timeout,
                                           .was_killed = was_killed}));
  result_.failures.push_back(run_.failures.back());
  read_log(rank);
  rank.child.reset();
  settle(rank);
}

void RankPool::settle(Rank& rank) {
  rank.busy = false;
  rank.watchdog.cancel();
  const auto has = [&](RankFault fault) {
    return std::ranges::count(run_.failures, fault, &RankFailure::fault) +
               std::ranges::count(result_.failures, fault, &RankFailure::fault) >
           0;
  };
  // After a crash the other ranks can only wait in vain. After an error they may have one of their own.
  if (has(RankFault::crashed) || std::ranges::none_of(ranks_, &Rank::busy)) return answer();
  if (has(RankFault::error) || has(RankFault::exception) || has(RankFault::out_of_gpu_memory))
    grace_.start(1s, [this] { answer(); });
}

void RankPool::answer() {
  grace_.cancel();
  if (on_opened_) {
    RanksOpened opened{.failures = run_.failures};
    for (auto& each : ranks_) opened.tickets.push_back(std::move(each.tickets));
    std::exchange(on_opened_, nullptr)(std::move(opened));
  } else if (on_finished_) {
    std::exchange(on_finished_, nullptr)(run_);
  } else if (on_performed_) {
    std::exchange(on_performed_, nullptr)(result_);
  }
}

}  // namespace ddpdoctor
