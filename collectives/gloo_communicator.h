#pragma once

#include <memory>

#include "collectives/communicator.h"
#include "collectives/gloo_calls.h"
#include "system/address.h"
#include "system/units.h"

namespace ddpdoctor {

// Where a rank waits for one particular peer: Gloo's port and sequence number. It holds no address, so a peer's
// ticket can't point a rank at another host.
using GlooTicket = std::int64_t;

// Gloo over TCP. Every rank gives ticket_for(peer) to that peer, then calls connect() for its peers in rank order.
class GlooCommunicator final : public Communicator {
 public:
  GlooCommunicator(const IpAddress& address, int rank, int size, Duration timeout, Algorithm algorithm);

  GlooTicket ticket_for(int peer) const;
  void connect(int peer, const IpAddress& address, GlooTicket ticket);

  int rank() const override;
  int size() const override;
  std::unique_ptr<Buffer> allocate(std::size_t bytes) override { return std::make_unique<HostBuffer>(bytes); }
  void set_timeout(Duration timeout) override;
  void run(const Step& step, std::byte* send, std::byte* receive) override;
  void send(std::span<std::byte> bytes, int peer) override;
  void receive(std::span<std::byte> bytes, int peer) override;

 private:
  class Mesh;
  std::shared_ptr<Mesh> mesh_;
  GlooCalls calls_;
};

}  // namespace ddpdoctor
