#include "devices/nccl_library.h"

#include <nccl.h>

#include <array>
#include <stdexcept>

#include <fmt/format.h>

#include "devices/nvidia/symbol.h"
#include "system/library.h"

namespace ddpdoctor {
namespace {

static_assert(nccl_id_size == sizeof(ncclUniqueId));

// What the oldest supported version, 2.4, lacks is optional.
struct NcclApi {
  SharedLibrary library;
  decltype(&ncclGetVersion) version = DDPDOCTOR_REQUIRED(library, ncclGetVersion);
  decltype(&ncclGetErrorString) error_text = DDPDOCTOR_REQUIRED(library, ncclGetErrorString);
  decltype(&ncclGetUniqueId) new_id = DDPDOCTOR_REQUIRED(library, ncclGetUniqueId);
  decltype(&ncclCommInitRank) blocking_init = DDPDOCTOR_REQUIRED(library, ncclCommInitRank);
  decltype(&ncclCommInitRankConfig) init = DDPDOCTOR_OPTIONAL(library, ncclCommInitRankConfig);
  decltype(&ncclCommGetAsyncError) state = DDPDOCTOR_REQUIRED(library, ncclCommGetAsyncError);
  decltype(&ncclCommAbort) abort = DDPDOCTOR_REQUIRED(library, ncclCommAbort);
  decltype(&ncclGroupStart) begin_group = DDPDOCTOR_REQUIRED(library, ncclGroupStart);
  decltype(&ncclGroupEnd) end_group = DDPDOCTOR_REQUIRED(library, ncclGroupEnd);
  decltype(&ncclAllReduce) allreduce = DDPDOCTOR_REQUIRED(library, ncclAllReduce);
  decltype(&ncclBroadcast) broadcast = DDPDOCTOR_REQUIRED(library, ncclBroadcast);
  decltype(&ncclReduce) reduce = DDPDOCTOR_REQUIRED(library, ncclReduce);
  decltype(&ncclAllGather) allgather = DDPDOCTOR_REQUIRED(library, ncclAllGather);
  decltype(&ncclReduceScatter) reduce_scatter = DDPDOCTOR_REQUIRED(library, ncclReduceScatter);
  decltype(&ncclSend) send = DDPDOCTOR_OPTIONAL(library, ncclSend);
  decltype(&ncclRecv) receive = DDPDOCTOR_OPTIONAL(library, ncclRecv);

  void check(ncclResult_t result, std::string_view call) const {
    if (result == ncclSuccess || result == ncclInProgress) return;
    throw NcclError(result == ncclRemoteError, fmt::format("{}: {}", call, error_text(result)));
  }
};

ncclDataType_t nccl_type(DataType type) {
  constexpr std::array types{ncclInt8,   ncclUint8,   ncclInt32,    ncclUint32,  ncclInt64,
                             ncclUint64, ncclFloat16, ncclBfloat16, ncclFloat32, ncclFloat64};
  return types.at(static_cast<std::size_t>(type));
}

ncclRedOp_t nccl_op(ReduceOp op) {
  constexpr std::array ops{ncclSum, ncclProd, ncclMin, ncclMax, ncclAvg};
  return ops.at(static_cast<std::size_t>(op));
}

class Comm final : public NcclComm {
 public:
  Comm(const NcclApi& api, GpuContext& gpu, const std::string& id, int rank, int size)
      : api_(api), stream_(static_cast<cudaStream_t>(gpu.stream())) {
    ncclUniqueId unique{};
    id.copy(unique.internal, sizeof unique.internal);
    gpu.make_current();
    config_.blocking = 0;
    api_.check(api_.init != nullptr ? api_.init(&comm_, size, unique, rank, &config_)
                                    : api_.blocking_init(&comm_, size, unique, rank),
               "ncclCommInitRank");
  }

  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;
  ~Comm() override { api_.abort(comm_); }

  bool is_settled() override {
    ncclResult_t state = ncclSuccess;
    api_.check(api_.state(comm_, &state), "ncclCommGetAsyncError");
    api_.check(state, "NCCL reports");
    return state == ncclSuccess;
  }

  // Only a sweep asks for it, whose communicator blocks.
  GpuMemory registered_memory(std::size_t bytes, bool is_window) override {
    const auto& library = api_.library;
    const auto release = DDPDOCTOR_REQUIRED(library, ncclMemFree);
    const auto length = std::max<std::size_t>(bytes, 1);
    void* address = nullptr;
    api_.check(DDPDOCTOR_REQUIRED(library, ncclMemAlloc)(&address, length), "ncclMemAlloc");
    std::function<void()> deregister;
    if (is_window) {
      ncclWindow_t window = nullptr;
      api_.check(
          DDPDOCTOR_REQUIRED(library, ncclCommWindowRegister)(comm_, address, length, &window, NCCL_WIN_COLL_SYMMETRIC),
          "ncclCommWindowRegister");
      deregister = [undo = DDPDOCTOR_REQUIRED(library, ncclCommWindowDeregister), comm = comm_, window] {
        undo(comm, window);
      };
    } else {
      void* handle = nullptr;
      api_.check(DDPDOCTOR_REQUIRED(library, ncclCommRegister)(comm_, address, length, &handle), "ncclCommRegister");
      deregister = [undo = DDPDOCTOR_REQUIRED(library, ncclCommDeregister), comm = comm_, handle] {
        undo(comm, handle);
      };
    }
    // After an abort, it is left to the end of the process.
    return {static_cast<std::byte*>(address), [deregister, release, life = std::weak_ptr(life_)](std::byte* held) {
              if (life.expired()) return;
              deregister();
              release(held);
            }};
  }

  void begin_group() override { api_.check(api_.begin_group(), "ncclGroupStart"); }
  void end_group() override { api_.check(api_.end_group(), "ncclGroupEnd"); }

  void collective(const Step& step, const std::byte* send, std::byte* receive) override {
    const auto& [kind, element, reduction, root] = step.operation;
    const auto type = nccl_type(element);
    const auto op = nccl_op(reduction);
    switch (kind) {
      case Collective::allreduce:
        return api_.check(api_.allreduce(send, receive, step.count, type, op, comm_, stream_), "ncclAllReduce");
      case Collective::broadcast:
        return api_.check(api_.broadcast(send, receive, step.count, type, root, comm_, stream_), "ncclBroadcast");
      case Collective::reduce:
        return api_.check(api_.reduce(send, receive, step.count, type, op, root, comm_, stream_), "ncclReduce");
      case Collective::allgather:
        return api_.check(api_.allgather(send, receive, step.count, type, comm_, stream_), "ncclAllGather");
      case Collective::reduce_scatter:
        return api_.check(api_.reduce_scatter(send, receive, step.count, type, op, comm_, stream_),
                          "ncclReduceScatter");
      default:
        throw std::logic_error("this collective is made of sends and receives");
    }
  }

  void send(const std::byte* bytes, std::size_t count, DataType type, int peer) override {
    api_.check(api_.send != nullptr ? api_.send(bytes, count, nccl_type(type), peer, comm_, stream_) : ncclInvalidUsage,
               "ncclSend");
  }

  void receive(std::byte* bytes, std::size_t count, DataType type, int peer) override {
    api_.check(
        api_.receive != nullptr ? api_.receive(bytes, count, nccl_type(type), peer, comm_, stream_) : ncclInvalidUsage,
        "ncclRecv");
  }

 private:
  const NcclApi& api_;
  cudaStream_t stream_;
  ncclConfig_t config_ = NCCL_CONFIG_INITIALIZER;  // it states its own size, so older libraries can read it
  ncclComm_t comm_ = nullptr;
  std::shared_ptr<bool> life_ = std::make_shared<bool>();
};

class LoadedNccl final : public NcclLibrary {
 public:
  explicit LoadedNccl(const std::string& path) : api_{SharedLibrary(path)} {}

  std::string path() const override { return api_.library.path(); }

  NcclVersion version() const override {
    NcclVersion version;
    api_.check(api_.version(&version.code), "ncclGetVersion");
    return version;
  }

  std::string new_id() override {
    ncclUniqueId id{};
    api_.check(api_.new_id(&id), "ncclGetUniqueId");
    return {id.internal, sizeof id.internal};
  }

  std::unique_ptr<NcclComm> join(GpuContext& gpu, const std::string& id, int rank, int size) override {
    return std::make_unique<Comm>(api_, gpu, id, rank, size);
  }

 private:
  NcclApi api_;
};

}  // namespace

std::unique_ptr<NcclLibrary> load_nccl(const std::string& path) { return std::make_unique<LoadedNccl>(path); }

}  // namespace ddpdoctor
