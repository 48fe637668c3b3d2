#pragma once

#include <memory>
#include <span>
#include <stdexcept>

#include "collectives/buffer.h"
#include "facts/collective.h"

namespace ddpdoctor {

// A peer did not answer within the communicator's timeout.
struct CollectiveTimeout : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A connection to a peer broke.
struct CollectiveCutOff : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One rank's view of a connected group. Calls block, and throw where the library fails; since a library can also
// abort or hang, use a communicator only in a watched child process.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual std::unique_ptr<Buffer> allocate(std::size_t bytes) = 0;
  virtual void set_timeout(Duration timeout) = 0;

  // The pointers are into allocated buffers. As with NCCL, a call is in place where the smaller buffer is this rank's
  // part of the larger, or where equal buffers are one.
  virtual void run(const Step& step, std::byte* send, std::byte* receive) = 0;
  virtual void send(std::span<std::byte> bytes, int peer) = 0;
  virtual void receive(std::span<std::byte> bytes, int peer) = 0;

  void barrier() { run({{Collective::barrier}}, nullptr, nullptr); }
};

}  // namespace ddpdoctor
