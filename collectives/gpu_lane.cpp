#include "collectives/gpu_lane.h"

#include <algorithm>

#include "collectives/communicator.h"
#include "system/polling.h"
#include "system/text/phrases.h"

namespace ddpdoctor {

void GpuLane::wait(const std::function<void()>& meanwhile, Duration extra) {
  const auto is_done = [&] {
    if (gpu_->is_idle()) return true;
    if (meanwhile) meanwhile();
    return false;
  };
  if (!poll_until(is_done, timeout_ + extra))
    throw CollectiveTimeout("the GPU's work did not end within " + duration_text(timeout_ + extra));
}

Latency GpuLane::time_of(const std::function<void()>& calls, const std::function<void()>& meanwhile) {
  const auto start = Clock::now();
  const auto elapsed = gpu_->between_events(calls);
  wait(meanwhile);
  return std::max(elapsed().value_or(Clock::now() - start), 1ns);
}

std::span<std::byte> GpuLane::window(std::size_t length) {
  if (!window_ || window_length_ < length) {
    window_.reset();
    window_length_ = std::bit_ceil(std::max<std::size_t>(length, 1 << 20));
    window_ = gpu_->pin(window_length_);
  }
  return {window_.get(), length};
}

void GpuBuffer::store(std::size_t offset, std::span<const std::byte> source) {
  const auto window = lane_.window(source.size());
  std::ranges::copy(source, window.begin());
  lane_.gpu().upload(bytes().subspan(offset, source.size()).data(), window.data(), source.size());
  lane_.wait();
}

std::span<const std::byte> GpuBuffer::load(std::size_t offset, std::size_t length) {
  const auto window = lane_.window(length);
  lane_.gpu().download(window.data(), bytes().subspan(offset, length).data(), length);
  lane_.wait();
  return window;
}

}  // namespace ddpdoctor
