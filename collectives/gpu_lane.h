// One rank's way to its GPU.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "collectives/buffer.h"
#include "devices/cuda_driver.h"
#include "system/units.h"

namespace ddpdoctor {

// A context, and a deadline for each wait on its stream.
class GpuLane {
 public:
  GpuLane(CudaDriver& driver, int ordinal, Duration timeout) : gpu_(driver.open(ordinal)), timeout_(timeout) {}

  GpuContext& gpu() { return *gpu_; }
  Duration timeout() const { return timeout_; }
  void set_timeout(Duration timeout) { timeout_ = timeout; }

  // Until the stream is idle; otherwise it throws CollectiveTimeout. `meanwhile` may throw to end the wait.
  void wait(const std::function<void()>& meanwhile = {}, Duration extra = {});
  // How long the GPU took over what `calls` queues, whatever the host's threads had to wait for.
  Latency time_of(const std::function<void()>& calls, const std::function<void()>& meanwhile = {});

  // Pinned memory, which is one caller's until the next call.
  std::span<std::byte> window(std::size_t length);

 private:
  std::unique_ptr<GpuContext> gpu_;
  Duration timeout_;
  GpuMemory window_;
  std::size_t window_length_ = 0;
};

class GpuBuffer : public Buffer {
 public:
  GpuBuffer(GpuLane& lane, std::size_t length) : lane_(lane), memory_(lane.gpu().allocate(length)), length_(length) {}
  GpuBuffer(GpuLane& lane, GpuMemory memory, std::size_t length)
      : lane_(lane), memory_(std::move(memory)), length_(length) {}

  std::span<std::byte> bytes() override { return {memory_.get(), length_}; }
  std::size_t best_piece() const override { return 4 << 20; }
  void store(std::size_t offset, std::span<const std::byte> source) override;
  std::span<const std::byte> load(std::size_t offset, std::size_t length) override;

 private:
  GpuLane& lane_;
  GpuMemory memory_;
  std::size_t length_;
};

}  // namespace ddpdoctor
