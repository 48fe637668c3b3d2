// What the NCCL double may do on the CUDA double's GPUs, as a kernel would.
#pragma once

#include <cuda.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>

namespace ddpdoctor {

// Where the bytes really are; null unless the whole range is memory of the current context's GPU.
std::byte* backing_of(const void* device_address, std::size_t length);

// Queues work that is tried at each query of the stream, in order, until it returns true. False where the stream is not
// the current context's.
bool queue_on(CUstream stream, std::function<bool()> work);

// Queues work that takes this long on the GPU's clock, and at least as long on the host's.
bool queue_timed(CUstream stream, std::chrono::nanoseconds length, std::function<void()> work);

// For a test that must see that it was made.
void note_call(const std::string& call);

// The bus id of the current context's GPU; empty where there is no context.
std::string current_bus_id();
// Its number without a mask, or -1.
int current_gpu();

}  // namespace ddpdoctor
