#pragma once

#include <memory>

#include "collectives/communicator.h"
#include "system/address.h"
#include "system/units.h"

namespace ddpdoctor {

// Where a rank waits for one particular peer: Gloo's port and sequence number. It holds no address, so a peer's
// ticket can't point a rank at another host.
using GlooTicket = std::int64_t;

// Gloo over TCP. Every rank gives ticket_for(peer) to that peer, then calls connect() for its peers in rank order.
class GlooCommunicator final : public Communicator {
 public:
  GlooCommunicator(const IpAddress& address, int rank, int size, Duration timeout);

  GlooTicket ticket_for(int peer) const;
  void connect(int peer, const IpAddress& address, GlooTicket ticket);

  int rank() const override;
  int size() const override;
  void broadcast(std::span<float> values, int root) override;
  void allreduce_sum(std::span<float> values) override;

 private:
  class Mesh;
  std::shared_ptr<Mesh> mesh_;
};

}  // namespace ddpdoctor
