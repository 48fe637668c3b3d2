// An NCCL library, loaded at run time. It can hang or abort: use it in a watched child.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "devices/cuda_driver.h"
#include "facts/nccl/nccl.h"
#include "facts/ranks/collective.h"

namespace ddpdoctor {

struct NcclError : std::runtime_error {
  NcclError(bool remote, const std::string& text) : std::runtime_error(text), is_remote(remote) {}
  bool is_remote;  // a peer or the network failed
};

// A communicator that doesn't block, where the version allows. It is aborted when it is dropped. Calls throw NcclError.
class NcclComm {
 public:
  virtual ~NcclComm() = default;

  // Whether the last call has done its part on the host. Until then nothing else may be called, nor the stream used.
  virtual bool is_settled() = 0;

  // From NCCL's own allocator. A window needs 2.27, and all ranks must ask for it together; the other kind needs 2.19.
  virtual GpuMemory registered_memory(std::size_t bytes, bool is_window) = 0;

  // The calls below must come between these two, and start together.
  virtual void begin_group() = 0;
  virtual void end_group() = 0;

  // Allreduce, broadcast, reduce, allgather or reduce_scatter.
  virtual void collective(const Step& step, const std::byte* send, std::byte* receive) = 0;
  virtual void send(const std::byte* bytes, std::size_t count, DataType type, int peer) = 0;
  virtual void receive(std::byte* bytes, std::size_t count, DataType type, int peer) = 0;
};

constexpr std::size_t nccl_id_size = 128;

class NcclLibrary {
 public:
  virtual ~NcclLibrary() = default;

  virtual std::string path() const = 0;
  virtual NcclVersion version() const = 0;
  // It makes NCCL choose its interface, and listen there. It needs no GPU.
  virtual std::string new_id() = 0;
  // The context must outlive the communicator, which queues its work on that stream.
  virtual std::unique_ptr<NcclComm> join(GpuContext& gpu, const std::string& id, int rank, int size) = 0;
};

// Throws LibraryError.
std::unique_ptr<NcclLibrary> load_nccl(const std::string& path);

}  // namespace ddpdoctor
