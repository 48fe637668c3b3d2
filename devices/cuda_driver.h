// The CUDA driver, loaded at run time. A process can't fork and use it once it is loaded: use it in a child.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "facts/gpu/gpu.h"

namespace ddpdoctor {

struct CudaError : std::runtime_error {
  CudaError(int error_code, const std::string& text) : std::runtime_error(text), code(error_code) {}
  int code;
};

using GpuMemory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// Each is 0 where the driver won't say.
struct GpuTraits {
  int megahertz = 0;   // its rated clock
  int generation = 0;  // the major number of its compute capability
  int multiprocessors = 0;
  Bytes cache = 0;
};

// One GPU's primary context, which PyTorch and NCCL use too, and a stream. Copies are queued on that stream, and have
// ended once it is idle. Host memory must come from pin(). Calls throw CudaError.
class GpuContext {
 public:
  virtual ~GpuContext() = default;

  // For libraries that use the calling thread's context. The other methods see to it themselves.
  virtual void make_current() = 0;
  virtual void* stream() = 0;
  virtual bool is_idle() = 0;

  virtual Bytes free_memory() = 0;
  virtual GpuTraits traits() = 0;
  virtual GpuMemory allocate(std::size_t bytes) = 0;
  virtual GpuMemory pin(std::size_t bytes) = 0;

  virtual void upload(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void download(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;

  // What `calls` queues is put into a graph instead, which the result launches. It needs CUDA 11.4.
  virtual std::function<void()> record(const std::function<void()>& calls) = 0;

  // Queues `calls` between two events. Once the stream is idle, the result gives the time between those, if it can.
  virtual std::function<std::optional<Latency>()> between_events(const std::function<void()>& calls) = 0;

  // False where there is no direct path, and a copy would go through the host.
  virtual bool open_peer(GpuContext& peer) = 0;
  virtual void close_peer(GpuContext& peer) = 0;
  virtual void copy_to_peer(GpuContext& peer, std::byte* to, const std::byte* from, std::size_t bytes) = 0;
};

class CudaDriver {
 public:
  virtual ~CudaDriver() = default;

  virtual std::string path() const = 0;
  // 0 where it won't say.
  virtual int version() const = 0;
  // These two throw CudaError.
  virtual std::vector<Gpu> gpus() = 0;
  virtual std::unique_ptr<GpuContext> open(int ordinal) = 0;
};

// Throws LibraryError.
std::unique_ptr<CudaDriver> load_cuda();

}  // namespace ddpdoctor
