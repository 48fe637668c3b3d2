#pragma once

#include <list>

#include "probes/network/connector.h"
#include "probes/network/lookup.h"

namespace ddpdoctor {

// Resolves a name and connects, as a TCPStore client would, but to all of its addresses at once.
class ReachProbe {
 public:
  using Permit = std::function<bool(const IpAddress&)>;

  // Addresses that `permit` refuses are not tried. `done` may destroy the probe.
  ReachProbe(EventLoop& loop, const std::string& host, Port port, const Connector::Options& options, Permit permit,
             std::function<void(Reach)> done);

 private:
  void finish_if_settled();

  Reach reach_;
  std::vector<bool> pending_;
  std::function<void(Reach)> done_;
  std::list<Connector> connectors_;
  NameLookup lookup_;
};

}  // namespace ddpdoctor
