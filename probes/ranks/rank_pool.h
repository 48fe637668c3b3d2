#pragma once

#include <list>

#include "probes/ranks/rank_process.h"

namespace ddpdoctor {

struct RanksOpened {
  std::vector<Tickets> tickets;  // by local rank
  std::vector<RankFailure> failures;
  DDPDOCTOR_FIELDS(tickets, failures)
};

// This member's ranks, each in a watched child process that ends with the pool.
class RankPool {
 public:
  RankPool(EventLoop& loop, const RankPlace& place, const RankSetting& setting,
           std::function<void(RanksOpened)> on_opened);
  ~RankPool();

  // `tickets` holds, for each local rank, those that its peers made for it. False where they don't fit.
  bool run(const std::vector<IpAddress>& addresses, const std::vector<Tickets>& tickets,
           std::function<void(GroupRun)> done);

  // After run(). False where the ranks are busy.
  bool perform(const RankTask& task, std::function<void(TaskResult)> done);

 private:
  struct Rank;
  void on_news(Rank& rank, const std::string& body);
  void on_exit(Rank& rank, const Exit& how);
  void watch(Rank& rank);
  void fail(Rank& rank, RankFault fault, const std::string& message, bool was_killed = false);
  void read_log(const Rank& rank);
  void settle(Rank& rank);
  void answer();
  // Notes it against the rank, and adds what the library wrote about it.
  RankFailure explained(Rank& rank, RankFailure failure) const;

  int world_size_;
  bool is_nccl_;
  Duration timeout_;
  Timer grace_;
  std::list<Rank> ranks_;
  GroupRun run_;
  TaskResult result_;
  bool has_run_ = false;
  std::function<void(RanksOpened)> on_opened_;
  std::function<void(GroupRun)> on_finished_;
  std::function<void(TaskResult)> on_performed_;
};

}  // namespace ddpdoctor
