#pragma once

#include <span>
#include <stdexcept>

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
  virtual void broadcast(std::span<float> values, int root) = 0;
  virtual void allreduce_sum(std::span<float> values) = 0;
};

}  // namespace ddpdoctor
