// One rank of the real Gloo test, and what it says to the doctor that forked it.
#pragma once

#include <variant>

#include "collectives/gloo_communicator.h"
#include "facts/paths.h"
#include "facts/timings.h"
#include "system/child.h"

namespace ddpdoctor {

using GlooTickets = std::vector<GlooTicket>;  // by peer rank

struct GlooPeers {
  std::vector<IpAddress> addresses;  // by peer rank
  GlooTickets tickets;
  DDPDOCTOR_FIELDS(addresses, tickets)
};

// Part of a sweep: a row, or with no step, the hops.
struct RankTask {
  std::optional<Step> step;
  std::vector<Hop> hops;
  Duration limit{};  // for one operation
  DDPDOCTOR_FIELDS(step, hops, limit)
};

// What some ranks made of a task.
struct TaskResult {
  Timings out_of_place;
  Timings in_place;
  std::vector<Hop> hops;
  std::vector<RankFailure> failures;
  DDPDOCTOR_FIELDS(out_of_place, in_place, hops, failures)

  void add(const TaskResult& more);
};

// A rank sends its tickets, gets GlooPeers, and sends the result of a short test. Then it answers tasks. Before each
// step, and now and then during a long one, it sends the step's name.
using RankNews = std::variant<std::string, GlooTickets, GlooRun, TaskResult>;

void run_gloo_rank(const ParentPipe& parent, const IpAddress& address, int rank, int size, Duration timeout,
                   const Method& method);

}  // namespace ddpdoctor
