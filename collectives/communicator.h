#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "collectives/buffer.h"
#include "facts/bench/sweep.h"
#include "facts/ranks/collective.h"
#include "system/network/address.h"

namespace ddpdoctor {

// A peer did not answer within the communicator's timeout.
struct CollectiveTimeout : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A connection to a peer broke.
struct CollectiveCutOff : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The library lacks this operation or type. Nothing was started, and the communicator still works.
struct CollectiveUnsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// What one rank needs from another to connect to it. It travels by the control channel.
using Ticket = std::string;
using Tickets = std::vector<Ticket>;  // by peer rank

struct RankPeers {
  std::vector<IpAddress> addresses;  // by peer rank
  Tickets tickets;
  DDPDOCTOR_FIELDS(addresses, tickets)
};

// One rank's view of a group. Calls throw where the library fails; since a library can also abort or hang, use a
// communicator only in a watched child process.
class Communicator {
 public:
  using OnStep = std::function<void(std::string step)>;

  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Every rank gives ticket_for(peer) to that peer, and then joins with those that it was given.
  virtual Ticket ticket_for(int peer) = 0;
  virtual void join(const RankPeers& peers, const OnStep& on_step) = 0;

  virtual std::unique_ptr<Buffer> allocate(std::size_t bytes) = 0;
  virtual void set_timeout(Duration timeout) = 0;

  // The pointers are into allocated buffers. As with NCCL, a call is in place where the smaller buffer is this rank's
  // part of the larger, or where equal buffers are one. Where queues(), it has ended only after wait().
  virtual void start(const Step& step, std::byte* send, std::byte* receive) = 0;
  virtual void start_together(const Step& step, std::byte* send, std::byte* receive, int copies) {
    for (int i = 0; i < copies; ++i) start(step, send, receive);
  }
  virtual void wait() {}
  virtual bool queues() const { return false; }

  // All ranks must ask for it together.
  virtual std::unique_ptr<Buffer> allocate_registered(std::size_t /*bytes*/, BufferRegistration /*how*/) {
    throw CollectiveUnsupported("-R registers buffers with NCCL, and this is Gloo");
  }
  // What `calls` starts is put into a CUDA graph instead, which the result launches.
  virtual std::function<void()> record(const std::function<void()>& /*calls*/) {
    throw std::logic_error("only a queue can be recorded");
  }
  // As wait(), for work that is known to take about `expected`.
  virtual void wait_long(Duration /*expected*/, const std::function<void()>& /*meanwhile*/) { wait(); }

  // Whether it divides floats before it adds them, so that an average is not exact.
  virtual bool scales_before_adding() const { return false; }

  // These block.
  virtual void send(std::span<std::byte> bytes, int peer) = 0;
  virtual void receive(std::span<std::byte> bytes, int peer) = 0;

  void run(const Step& step, std::byte* send, std::byte* receive) {
    start(step, send, receive);
    wait();
  }
  void barrier() { run({{Collective::barrier}}, nullptr, nullptr); }
};

}  // namespace ddpdoctor
