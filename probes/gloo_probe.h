#pragma once

#include <list>

#include "probes/gloo_rank.h"

namespace ddpdoctor {

struct GlooPlace {
  IpAddress address;
  int first_rank = 0;
  int world_size = 0;
  DDPDOCTOR_FIELDS(address, first_rank, world_size)
};

struct GlooOpened {
  std::vector<GlooTickets> tickets;  // by local rank
  std::vector<RankFailure> failures;
  DDPDOCTOR_FIELDS(tickets, failures)
};

// This member's Gloo ranks, each in a watched child process that ends with the probe.
class GlooProbe {
 public:
  GlooProbe(EventLoop& loop, const GlooPlace& place, int local_ranks, Duration timeout, const Method& method,
            std::function<void(GlooOpened)> on_opened);
  ~GlooProbe();

  // `tickets` holds, for each local rank, those that its peers made for it. False where they don't fit.
  bool run(const std::vector<IpAddress>& addresses, const std::vector<GlooTickets>& tickets,
           std::function<void(GlooRun)> done);

  // After run(). False where the ranks are busy.
  bool perform(const RankTask& task, std::function<void(TaskResult)> done);

 private:
  struct Rank;
  void on_news(Rank& rank, const std::string& body);
  void watch(Rank& rank);
  void fail(Rank& rank, RankFault fault, const std::string& message);
  void settle(Rank& rank);

  int world_size_;
  Duration timeout_;
  std::list<Rank> ranks_;
  GlooRun run_;
  TaskResult result_;
  bool has_run_ = false;
  std::function<void(GlooOpened)> on_opened_;
  std::function<void(GlooRun)> on_finished_;
  std::function<void(TaskResult)> on_performed_;
};

}  // namespace ddpdoctor
