// One rank of the real Gloo test, and what it says to the doctor that forked it.
#pragma once

#include <variant>

#include "collectives/gloo_communicator.h"
#include "facts/paths.h"
#include "system/child.h"

namespace ddpdoctor {

using GlooTickets = std::vector<GlooTicket>;  // by peer rank

struct GlooPeers {
  std::vector<IpAddress> addresses;  // by peer rank
  GlooTickets tickets;
  DDPDOCTOR_FIELDS(addresses, tickets)
};

// A rank sends its tickets, gets GlooPeers, and sends its result. Before each step it sends the step's name.
using RankNews = std::variant<std::string, GlooTickets, GlooRun>;

void run_gloo_rank(const ParentPipe& parent, const IpAddress& address, int rank, int size, Duration timeout);

}  // namespace ddpdoctor
