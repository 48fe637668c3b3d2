#include "devices/cuda_driver.h"

#include <algorithm>
#include <array>
#include <bit>
#include <exception>

#include <fmt/format.h>

#include "devices/cuda_calls.h"
#include "facts/limits.h"
#include "system/polling.h"
#include "system/text/phrases.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

// Every driver since CUDA 9.2 has these under the same names.
struct Api {
  SharedLibrary library{"libcuda.so.1"};
  decltype(cuda::init)::Pointer init = cuda::init.in(library);
  decltype(cuda::version)::Pointer version = cuda::version.in(library);
  decltype(cuda::error_name)::Pointer error_name = cuda::error_name.in(library);
  decltype(cuda::count)::Pointer count = cuda::count.in(library);
  decltype(cuda::device)::Pointer device = cuda::device.in(library);
  decltype(cuda::name)::Pointer name = cuda::name.in(library);
  decltype(cuda::bus_id)::Pointer bus_id = cuda::bus_id.in(library);
  decltype(cuda::total_memory)::Pointer total_memory = cuda::total_memory.in(library);
  decltype(cuda::attribute)::Pointer attribute = cuda::attribute.in(library);
  decltype(cuda::can_access)::Pointer can_access = cuda::can_access.in(library);
  decltype(cuda::retain)::Pointer retain = cuda::retain.in(library);
  decltype(cuda::set_current)::Pointer set_current = cuda::set_current.in(library);
  decltype(cuda::enable_peer)::Pointer enable_peer = cuda::enable_peer.in(library);
  decltype(cuda::disable_peer)::Pointer disable_peer = cuda::disable_peer.in(library);
  decltype(cuda::create_stream)::Pointer create_stream = cuda::create_stream.in(library);
  decltype(cuda::query)::Pointer query = cuda::query.in(library);
  decltype(cuda::memory_info)::Pointer memory_info = cuda::memory_info.in(library);
  decltype(cuda::allocate)::Pointer allocate = cuda::allocate.in(library);
  decltype(cuda::release)::Pointer release = cuda::release.in(library);
  decltype(cuda::pin)::Pointer pin = cuda::pin.in(library);
  decltype(cuda::unpin)::Pointer unpin = cuda::unpin.in(library);
  decltype(cuda::upload)::Pointer upload = cuda::upload.in(library);
  decltype(cuda::download)::Pointer download = cuda::download.in(library);
  decltype(cuda::copy)::Pointer copy = cuda::copy.in(library);
  decltype(cuda::copy_peer)::Pointer copy_peer = cuda::copy_peer.in(library);
  // The newer tells the instances of a partitioned GPU apart.
  decltype(cuda::uuid)::Pointer instance_uuid = cuda::instance_uuid.if_in(library);
  decltype(cuda::uuid)::Pointer uuid = instance_uuid != nullptr ? instance_uuid : cuda::uuid.in(library);
  decltype(cuda::create_event)::Pointer create_event = cuda::create_event.if_in(library);
  decltype(cuda::record_event)::Pointer record_event = cuda::record_event.if_in(library);
  decltype(cuda::elapsed)::Pointer elapsed = cuda::elapsed.if_in(library);

  int number_of(cuda::Attribute which, cuda::Device of) const {
    int value = 0;
    return attribute(&value, which, of) == cuda::success ? std::max(value, 0) : 0;
  }

  void check(cuda::Result result, std::string_view call) const {
    if (result == cuda::success) return;
    const char* text = nullptr;
    if (error_name(result, &text) != cuda::success || text == nullptr) text = "error";
    throw CudaError(result, fmt::format("{} gave {} ({})", call, text, result));
  }
};

cuda::Address on_device(const std::byte* address) { return std::bit_cast<cuda::Address>(address); }

// The context and its stream last as long as the process, which is a short-lived child.
class Context final : public GpuContext {
 public:
  Context(const Api& api, int ordinal) : api_(api) {
    api_.check(api_.device(&device_, ordinal), "cuDeviceGet");
    // In exclusive mode, a GPU stays taken for a moment after the last test's process has been ended.
    cuda::Result result = cuda::success;
    poll_until([&] { return (result = api_.retain(&context_, device_)) != cuda_code::device_unavailable; }, 2s);
    api_.check(result, "cuDevicePrimaryCtxRetain");
    api_.check(current().create_stream(&stream_, cuda::non_blocking_stream), "cuStreamCreate");
  }

  void make_current() override { current(); }
  void* stream() override { return stream_; }

  bool is_idle() override {
    const auto result = current().query(stream_);
    if (result == cuda::not_ready) return false;
    api_.check(result, "cuStreamQuery");
    return true;
  }

  Bytes free_memory() override {
    std::size_t free = 0;
    std::size_t total = 0;
    api_.check(current().memory_info(&free, &total), "cuMemGetInfo");
    return free;
  }

  GpuTraits traits() override {
    const auto of = [&](cuda::Attribute which) { return api_.number_of(which, device_); };
    return {of(cuda::Attribute::clock_rate) / 1000, of(cuda::Attribute::generation),
            of(cuda::Attribute::multiprocessors), static_cast<Bytes>(of(cuda::Attribute::cache_size))};
  }

  GpuMemory allocate(std::size_t bytes) override {
    cuda::Address address = 0;
    api_.check(current().allocate(&address, std::max<std::size_t>(bytes, 1)), "cuMemAlloc of " + bytes_text(bytes));
    return {std::bit_cast<std::byte*>(address), [this](std::byte* held) {
              if (can_free()) api_.release(on_device(held));
            }};
  }

  GpuMemory pin(std::size_t bytes) override {
    void* address = nullptr;
    api_.check(current().pin(&address, std::max<std::size_t>(bytes, 1), cuda::portable_memory),
               "cuMemHostAlloc of " + bytes_text(bytes));
    return {static_cast<std::byte*>(address), [this](std::byte* held) {
              if (can_free()) api_.unpin(held);
            }};
  }

  void upload(std::byte* to, const std::byte* from, std::size_t bytes) override {
    api_.check(current().upload(on_device(to), from, bytes, stream_), "cuMemcpyHtoDAsync");
  }

  void download(std::byte* to, const std::byte* from, std::size_t bytes) override {
    api_.check(current().download(to, on_device(from), bytes, stream_), "cuMemcpyDtoHAsync");
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    api_.check(current().copy(on_device(to), on_device(from), bytes, stream_), "cuMemcpyDtoDAsync");
  }

  std::function<void()> record(const std::function<void()>& calls) override {
    const auto& library = api_.library;
    const auto begin = cuda::begin_capture.in(library);
    const auto end = cuda::end_capture.in(library);
    const auto instantiate = cuda::instantiate.in(library);
    const auto launch = cuda::launch.in(library);
    make_current();
    // NCCL's other threads go on calling the driver.
    api_.check(begin(stream_, cuda::capture_this_thread), "cuStreamBeginCapture");
    calls();
    cuda::Graph* captured = nullptr;
    api_.check(end(stream_, &captured), "cuStreamEndCapture");
    const std::shared_ptr<cuda::Graph> graph(captured, cuda::destroy_graph.in(library));
    cuda::ReadyGraph* made = nullptr;
    api_.check(instantiate(&made, graph.get(), 0), "cuGraphInstantiate");
    const std::shared_ptr<cuda::ReadyGraph> ready(made, cuda::destroy_ready_graph.in(library));
    return [this, launch, graph, ready] {
      make_current();
      api_.check(launch(ready.get(), stream_), "cuGraphLaunch");
    };
  }

  std::function<std::optional<Latency>()> between_events(const std::function<void()>& calls) override {
    const auto mark = [&](cuda::Event*& event) {
      if (api_.create_event == nullptr || api_.record_event == nullptr) return;
      if (event == nullptr) api_.check(current().create_event(&event, cuda::plain_event), "cuEventCreate");
      api_.check(current().record_event(event, stream_), "cuEventRecord");
    };
    mark(start_);
    calls();
    mark(end_);
    return [this]() -> std::optional<Latency> {
      float milliseconds = 0;
      if (api_.elapsed == nullptr || current().elapsed(&milliseconds, start_, end_) != cuda::success)
        return std::nullopt;
      return std::chrono::ceil<Latency>(std::chrono::duration<double, std::milli>(milliseconds));
    };
  }

  bool open_peer(GpuContext& peer) override {
    int can = 0;
    api_.check(api_.can_access(&can, device_, own(peer).device_), "cuDeviceCanAccessPeer");
    if (can != 0) api_.check(current().enable_peer(own(peer).context_, 0), "cuCtxEnablePeerAccess");
    return can != 0;
  }

  void close_peer(GpuContext& peer) override {
    api_.check(current().disable_peer(own(peer).context_), "cuCtxDisablePeerAccess");
  }

  void copy_to_peer(GpuContext& peer, std::byte* to, const std::byte* from, std::size_t bytes) override {
    api_.check(current().copy_peer(on_device(to), own(peer).context_, on_device(from), context_, bytes, stream_),
               "cuMemcpyPeerAsync");
  }

 private:
  static Context& own(GpuContext& peer) { return dynamic_cast<Context&>(peer); }

  const Api& current() {
    api_.check(api_.set_current(context_), "cuCtxSetCurrent");
    return api_;
  }

  // Freeing waits for the GPU with no deadline, so after a failure the memory is left to the end of the process.
  bool can_free() const {
    return std::uncaught_exceptions() == 0 && api_.set_current(context_) == cuda::success &&
           api_.query(stream_) == cuda::success;
  }

  const Api& api_;
  cuda::Device device_ = 0;
  cuda::Context* context_ = nullptr;
  cuda::Stream* stream_ = nullptr;
  cuda::Event* start_ = nullptr;
  cuda::Event* end_ = nullptr;
};

class LoadedDriver final : public CudaDriver {
 public:
  std::string path() const override { return api_.library.path(); }

  int version() const override {
    int version = 0;
    return api_.version(&version) == cuda::success ? version : 0;
  }

  std::vector<Gpu> gpus() override {
    api_.check(api_.init(0), "cuInit");
    int count = 0;
    api_.check(api_.count(&count), "cuDeviceGetCount");
    std::vector<Gpu> all(static_cast<std::size_t>(std::clamp(count, 0, limits::ranks_a_node)));
    for (int ordinal = 0; auto& gpu : all) gpu = describe(ordinal++);
    return all;
  }

  std::unique_ptr<GpuContext> open(int ordinal) override {
    api_.check(api_.init(0), "cuInit");
    return std::make_unique<Context>(api_, ordinal);
  }

 private:
  Gpu describe(int ordinal) const {
    constexpr int longest = 127;
    cuda::Device device = 0;
    std::array<char, longest + 1> name{};
    std::array<char, longest + 1> bus_id{};
    cuda::Uuid uuid{};
    std::size_t memory = 0;
    int mode = 0;
    api_.check(api_.device(&device, ordinal), "cuDeviceGet");
    api_.check(api_.name(name.data(), longest, device), "cuDeviceGetName");
    api_.check(api_.bus_id(bus_id.data(), longest, device), "cuDeviceGetPCIBusId");
    api_.check(api_.uuid(&uuid, device), "cuDeviceGetUuid");
    api_.check(api_.total_memory(&memory, device), "cuDeviceTotalMem");
    api_.check(api_.attribute(&mode, cuda::Attribute::compute_mode, device), "cuDeviceGetAttribute");
    return {name.data(),
            to_hex({uuid.data(), uuid.size()}),
            bus_id.data(),
            memory,
            mode == cuda::exclusive_process_mode,
            api_.number_of(cuda::Attribute::is_integrated, device) != 0,
            api_.number_of(cuda::Attribute::uses_host_page_tables, device) != 0};
  }

  Api api_;
};

}  // namespace

std::unique_ptr<CudaDriver> load_cuda() { return std::make_unique<LoadedDriver>(); }

}  // namespace ddpdoctor
