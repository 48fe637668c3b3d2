#pragma once

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "collectives/communicator.h"
#include "facts/train/sketch.h"
#include "workloads/resnet.h"

namespace ddpdoctor {

// Where each bucket starts, in the order in which a backward pass fills them; each ends where the one before starts.
// As in PyTorch, a bucket closes after the layer that takes it to 1 MiB if it is the first, and otherwise to 25 MiB.
// The first is at most half the model, so that the smallest has an overlap to test too.
std::vector<std::size_t> bucket_starts(const Architecture& architecture);

// Sums a gradient over the ranks, bucket by bucket, on a thread of its own while the backward pass goes on. Buckets
// pass through the communicator's own memory, which may be a GPU's.
class Reducer {
 public:
  Reducer(Communicator& group, std::span<float> gradient, std::vector<std::size_t> starts);
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  ~Reducer();

  // The gradient is final from this index on.
  void release(std::size_t first_ready);
  // Waits for all buckets, or throws what the communicator threw. The communicator's timeout bounds it.
  std::vector<Transfer> finish();

  // Their sketches added up, as they stand. Only between steps.
  Sketch sketch_of_buckets() const;
  // Gives every rank rank 0's values. Only between steps.
  void broadcast(std::span<float> values);

 private:
  void work();
  std::span<float> bucket(std::size_t number) const;
  void run(Collective collective, std::span<float> values);

  Communicator& group_;
  std::span<float> gradient_;
  std::vector<std::size_t> starts_;
  std::unique_ptr<Buffer> staging_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t released_ = 0;
  std::vector<Transfer> done_;
  std::exception_ptr failure_;
  bool is_closing_ = false;
  std::thread worker_;
};

}  // namespace ddpdoctor
