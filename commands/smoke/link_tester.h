#pragma once

#include "diagnosis/blame.h"
#include "facts/run.h"
#include "trials/inquiry.h"

namespace ddpdoctor {

// Tests, and the network that each took.
using NetworkTests = std::vector<std::pair<std::string, LinkTest>>;

// Runs pairs of nodes at the same time.
class LinkTester {
 public:
  // It starts their listeners, which last until the inquiry is confirmed.
  LinkTester(Inquiry& inquiry, const RunFacts& facts, const Positions& nodes);

  NetworkTests over_tcp(std::vector<Edge> edges, Duration length, bool counts_losses);
  NetworkTests over_rdma(const std::vector<Edge>& edges);
  // As LinkSurvey has them.
  Strings ports_on(const std::string& network) const;

 private:
  void name_the_rails();
  IpAddress address_of(Position member) const;

  Inquiry& inquiry_;
  const RunFacts& facts_;
  const Survey* addresses_;
  std::map<Position, Port> ports_;
  std::map<std::pair<Position, std::size_t>, std::string> rail_of_;  // by member and port
};

// Those of a round of a survey, each from the earlier node to the later.
std::vector<Edge> edges_in_round(const Positions& nodes, std::size_t round);
std::vector<Edge> reversed(std::vector<Edge> edges);

}  // namespace ddpdoctor
