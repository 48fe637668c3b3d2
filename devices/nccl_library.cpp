#include "devices/nccl_library.h"

#include <array>
#include <stdexcept>

#include <fmt/format.h>

#include "devices/nccl_calls.h"

namespace ddpdoctor {
namespace {

static_assert(nccl_id_size == sizeof(nccl::UniqueId));

// What the oldest supported version, 2.4, lacks is optional.
struct NcclApi {
  SharedLibrary library;
  decltype(nccl::version)::Pointer version = nccl::version.in(library);
  decltype(nccl::error_text)::Pointer error_text = nccl::error_text.in(library);
  decltype(nccl::new_id)::Pointer new_id = nccl::new_id.in(library);
  decltype(nccl::blocking_init)::Pointer blocking_init = nccl::blocking_init.in(library);
  decltype(nccl::init)::Pointer init = nccl::init.if_in(library);
  decltype(nccl::state)::Pointer state = nccl::state.in(library);
  decltype(nccl::abort)::Pointer abort = nccl::abort.in(library);
  decltype(nccl::begin_group)::Pointer begin_group = nccl::begin_group.in(library);
  decltype(nccl::end_group)::Pointer end_group = nccl::end_group.in(library);
  decltype(nccl::allreduce)::Pointer allreduce = nccl::allreduce.in(library);
  decltype(nccl::broadcast)::Pointer broadcast = nccl::broadcast.in(library);
  decltype(nccl::reduce)::Pointer reduce = nccl::reduce.in(library);
  decltype(nccl::allgather)::Pointer allgather = nccl::allgather.in(library);
  decltype(nccl::reduce_scatter)::Pointer reduce_scatter = nccl::reduce_scatter.in(library);
  decltype(nccl::send)::Pointer send = nccl::send.if_in(library);
  decltype(nccl::receive)::Pointer receive = nccl::receive.if_in(library);

  void check(nccl::Result result, std::string_view call) const {
    if (result == nccl::success || result == nccl::in_progress) return;
    throw NcclError(result == nccl::remote_error, fmt::format("{}: {}", call, error_text(result)));
  }
};

nccl::Type nccl_type(DataType type) {
  using nccl::Type;
  constexpr std::array types{Type::int8,   Type::uint8,   Type::int32,    Type::uint32,  Type::int64,
                             Type::uint64, Type::float16, Type::bfloat16, Type::float32, Type::float64};
  return types.at(static_cast<std::size_t>(type));
}

nccl::Op nccl_op(ReduceOp op) {
  constexpr std::array ops{nccl::Op::sum, nccl::Op::prod, nccl::Op::min, nccl::Op::max, nccl::Op::avg};
  return ops.at(static_cast<std::size_t>(op));
}

class Comm final : public NcclComm {
 public:
  Comm(const NcclApi& api, GpuContext& gpu, const std::string& id, int rank, int size)
      : api_(api), stream_(static_cast<cuda::Stream*>(gpu.stream())) {
    nccl::UniqueId unique{};
    id.copy(unique.data(), unique.size());
    gpu.make_current();
    api_.check(api_.init != nullptr ? api_.init(&comm_, size, unique, rank, &config_)
                                    : api_.blocking_init(&comm_, size, unique, rank),
               "ncclCommInitRank");
  }

  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;
  ~Comm() override { api_.abort(comm_); }

  bool is_settled() override {
    nccl::Result state = nccl::success;
    api_.check(api_.state(comm_, &state), "ncclCommGetAsyncError");
    api_.check(state, "NCCL reports");
    return state == nccl::success;
  }

  // Only a sweep asks for it, whose communicator blocks.
  GpuMemory registered_memory(std::size_t bytes, bool is_window) override {
    const auto& library = api_.library;
    const auto release = nccl::release.in(library);
    const auto length = std::max<std::size_t>(bytes, 1);
    void* address = nullptr;
    api_.check(nccl::allocate.in(library)(&address, length), "ncclMemAlloc");
    std::function<void()> deregister;
    if (is_window) {
      nccl::Window* window = nullptr;
      api_.check(nccl::register_window.in(library)(comm_, address, length, &window, nccl::symmetric_window),
                 "ncclCommWindowRegister");
      deregister = [undo = nccl::deregister_window.in(library), comm = comm_, window] { undo(comm, window); };
    } else {
      void* handle = nullptr;
      api_.check(nccl::register_memory.in(library)(comm_, address, length, &handle), "ncclCommRegister");
      deregister = [undo = nccl::deregister_memory.in(library), comm = comm_, handle] { undo(comm, handle); };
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
    api_.check(
        api_.send != nullptr ? api_.send(bytes, count, nccl_type(type), peer, comm_, stream_) : nccl::invalid_usage,
        "ncclSend");
  }

  void receive(std::byte* bytes, std::size_t count, DataType type, int peer) override {
    api_.check(api_.receive != nullptr ? api_.receive(bytes, count, nccl_type(type), peer, comm_, stream_)
                                       : nccl::invalid_usage,
               "ncclRecv");
  }

 private:
  const NcclApi& api_;
  cuda::Stream* stream_;
  nccl::Config config_;
  nccl::Comm* comm_ = nullptr;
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
    nccl::UniqueId id{};
    api_.check(api_.new_id(&id), "ncclGetUniqueId");
    return {id.data(), id.size()};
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
