#include "devices/cuda_driver.h"

#include <cuda.h>

#include <algorithm>
#include <array>
#include <bit>
#include <exception>

#include <fmt/format.h>

#include "devices/nvidia/symbol.h"
#include "facts/limits.h"
#include "system/library.h"
#include "system/polling.h"
#include "system/text/phrases.h"
#include "system/text/text.h"

namespace ddpdoctor {
namespace {

static_assert(cuda_code::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY &&
              cuda_code::stub_library == CUDA_ERROR_STUB_LIBRARY &&
              cuda_code::device_unavailable == CUDA_ERROR_DEVICE_UNAVAILABLE &&
              cuda_code::no_device == CUDA_ERROR_NO_DEVICE && cuda_code::invalid_device == CUDA_ERROR_INVALID_DEVICE &&
              cuda_code::uncorrectable_ecc == CUDA_ERROR_ECC_UNCORRECTABLE &&
              cuda_code::uncorrectable_nvlink == CUDA_ERROR_NVLINK_UNCORRECTABLE &&
              cuda_code::system_not_ready == CUDA_ERROR_SYSTEM_NOT_READY &&
              cuda_code::driver_mismatch == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH &&
              cuda_code::compat_not_supported == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);

// Every driver since CUDA 9.2 has these under the same names.
struct Api {
  SharedLibrary library{"libcuda.so.1"};
  decltype(&cuInit) init = DDPDOCTOR_REQUIRED(library, cuInit);
  decltype(&cuDriverGetVersion) version = DDPDOCTOR_REQUIRED(library, cuDriverGetVersion);
  decltype(&cuGetErrorName) error_name = DDPDOCTOR_REQUIRED(library, cuGetErrorName);
  decltype(&cuDeviceGetCount) count = DDPDOCTOR_REQUIRED(library, cuDeviceGetCount);
  decltype(&cuDeviceGet) device = DDPDOCTOR_REQUIRED(library, cuDeviceGet);
  decltype(&cuDeviceGetName) name = DDPDOCTOR_REQUIRED(library, cuDeviceGetName);
  decltype(&cuDeviceGetPCIBusId) bus_id = DDPDOCTOR_REQUIRED(library, cuDeviceGetPCIBusId);
  decltype(&cuDeviceTotalMem) total_memory = DDPDOCTOR_REQUIRED(library, cuDeviceTotalMem);
  decltype(&cuDeviceGetAttribute) attribute = DDPDOCTOR_REQUIRED(library, cuDeviceGetAttribute);
  decltype(&cuDeviceCanAccessPeer) can_access = DDPDOCTOR_REQUIRED(library, cuDeviceCanAccessPeer);
  decltype(&cuDevicePrimaryCtxRetain) retain = DDPDOCTOR_REQUIRED(library, cuDevicePrimaryCtxRetain);
  decltype(&cuCtxSetCurrent) set_current = DDPDOCTOR_REQUIRED(library, cuCtxSetCurrent);
  decltype(&cuCtxEnablePeerAccess) enable_peer = DDPDOCTOR_REQUIRED(library, cuCtxEnablePeerAccess);
  decltype(&cuCtxDisablePeerAccess) disable_peer = DDPDOCTOR_REQUIRED(library, cuCtxDisablePeerAccess);
  decltype(&cuStreamCreate) create_stream = DDPDOCTOR_REQUIRED(library, cuStreamCreate);
  decltype(&cuStreamQuery) query = DDPDOCTOR_REQUIRED(library, cuStreamQuery);
  decltype(&cuMemGetInfo) memory_info = DDPDOCTOR_REQUIRED(library, cuMemGetInfo);
  decltype(&cuMemAlloc) allocate = DDPDOCTOR_REQUIRED(library, cuMemAlloc);
  decltype(&cuMemFree) release = DDPDOCTOR_REQUIRED(library, cuMemFree);
  decltype(&cuMemHostAlloc) pin = DDPDOCTOR_REQUIRED(library, cuMemHostAlloc);
  decltype(&cuMemFreeHost) unpin = DDPDOCTOR_REQUIRED(library, cuMemFreeHost);
  decltype(&cuMemcpyHtoDAsync) upload = DDPDOCTOR_REQUIRED(library, cuMemcpyHtoDAsync);
  decltype(&cuMemcpyDtoHAsync) download = DDPDOCTOR_REQUIRED(library, cuMemcpyDtoHAsync);
  decltype(&cuMemcpyDtoDAsync) copy = DDPDOCTOR_REQUIRED(library, cuMemcpyDtoDAsync);
  decltype(&cuMemcpyPeerAsync) copy_peer = DDPDOCTOR_REQUIRED(library, cuMemcpyPeerAsync);
  // The newer tells the instances of a partitioned GPU apart.
  decltype(&cuDeviceGetUuid) new_uuid = library.find<decltype(cuDeviceGetUuid)>("cuDeviceGetUuid_v2");
  decltype(&cuDeviceGetUuid) uuid =
      new_uuid != nullptr ? new_uuid : library.require<decltype(cuDeviceGetUuid)>("cuDeviceGetUuid");
  decltype(&cuEventCreate) create_event = DDPDOCTOR_OPTIONAL(library, cuEventCreate);
  decltype(&cuEventRecord) record_event = DDPDOCTOR_OPTIONAL(library, cuEventRecord);
  // CUDA 13's header asks for a version that older drivers lack.
  decltype(&cuEventElapsedTime) elapsed = library.find<decltype(cuEventElapsedTime)>("cuEventElapsedTime");

  int number_of(CUdevice_attribute which, CUdevice of) const {
    int value = 0;
    return attribute(&value, which, of) == CUDA_SUCCESS ? std::max(value, 0) : 0;
  }

  void check(CUresult result, std::string_view call) const {
    if (result == CUDA_SUCCESS) return;
    const char* text = nullptr;
    if (error_name(result, &text) != CUDA_SUCCESS || text == nullptr) text = "error";
    throw CudaError(result, fmt::format("{} gave {} ({})", call, text, static_cast<int>(result)));
  }
};

CUdeviceptr on_device(const std::byte* address) { return std::bit_cast<CUdeviceptr>(address); }

// The context and its stream last as long as the process, which is a short-lived child.
class Context final : public GpuContext {
 public:
  Context(const Api& api, int ordinal) : api_(api) {
    api_.check(api_.device(&device_, ordinal), "cuDeviceGet");
    // In exclusive mode, a GPU stays taken for a moment after the last test's process has been ended.
    CUresult result = CUDA_SUCCESS;
    poll_until([&] { return (result = api_.retain(&context_, device_)) != CUDA_ERROR_DEVICE_UNAVAILABLE; }, 2s);
    api_.check(result, "cuDevicePrimaryCtxRetain");
    api_.check(current().create_stream(&stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  }

  void make_current() override { current(); }
  void* stream() override { return stream_; }

  bool is_idle() override {
    const auto result = current().query(stream_);
    if (result == CUDA_ERROR_NOT_READY) return false;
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
    const auto of = [&](CUdevice_attribute which) { return api_.number_of(which, device_); };
    return {of(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1000, of(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
            of(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), static_cast<Bytes>(of(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE))};
  }

  GpuMemory allocate(std::size_t bytes) override {
    CUdeviceptr address = 0;
    api_.check(current().allocate(&address, std::max<std::size_t>(bytes, 1)), "cuMemAlloc of " + bytes_text(bytes));
    return {std::bit_cast<std::byte*>(address), [this](std::byte* held) {
              if (can_free()) api_.release(on_device(held));
            }};
  }

  GpuMemory pin(std::size_t bytes) override {
    void* address = nullptr;
    api_.check(current().pin(&address, std::max<std::size_t>(bytes, 1), CU_MEMHOSTALLOC_PORTABLE),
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
    const auto begin = DDPDOCTOR_REQUIRED(library, cuStreamBeginCapture);
    const auto end = DDPDOCTOR_REQUIRED(library, cuStreamEndCapture);
    const auto instantiate = DDPDOCTOR_REQUIRED(library, cuGraphInstantiateWithFlags);
    const auto launch = DDPDOCTOR_REQUIRED(library, cuGraphLaunch);
    make_current();
    // NCCL's other threads go on calling the driver.
    api_.check(begin(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "cuStreamBeginCapture");
    calls();
    CUgraph captured = nullptr;
    api_.check(end(stream_, &captured), "cuStreamEndCapture");
    const std::shared_ptr<CUgraph_st> graph(captured, DDPDOCTOR_REQUIRED(library, cuGraphDestroy));
    CUgraphExec made = nullptr;
    api_.check(instantiate(&made, graph.get(), 0), "cuGraphInstantiate");
    const std::shared_ptr<CUgraphExec_st> ready(made, DDPDOCTOR_REQUIRED(library, cuGraphExecDestroy));
    return [this, launch, graph, ready] {
      make_current();
      api_.check(launch(ready.get(), stream_), "cuGraphLaunch");
    };
  }

  std::function<std::optional<Latency>()> between_events(const std::function<void()>& calls) override {
    const auto mark = [&](CUevent& event) {
      if (api_.create_event == nullptr || api_.record_event == nullptr) return;
      if (event == nullptr) api_.check(current().create_event(&event, CU_EVENT_DEFAULT), "cuEventCreate");
      api_.check(current().record_event(event, stream_), "cuEventRecord");
    };
    mark(start_);
    calls();
    mark(end_);
    return [this]() -> std::optional<Latency> {
      float milliseconds = 0;
      if (api_.elapsed == nullptr || current().elapsed(&milliseconds, start_, end_) != CUDA_SUCCESS)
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
    return std::uncaught_exceptions() == 0 && api_.set_current(context_) == CUDA_SUCCESS &&
           api_.query(stream_) == CUDA_SUCCESS;
  }

  const Api& api_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUevent start_ = nullptr;
  CUevent end_ = nullptr;
};

class LoadedDriver final : public CudaDriver {
 public:
  std::string path() const override { return api_.library.path(); }

  int version() const override {
    int version = 0;
    return api_.version(&version) == CUDA_SUCCESS ? version : 0;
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
    CUdevice device = 0;
    std::array<char, longest + 1> name{};
    std::array<char, longest + 1> bus_id{};
    CUuuid uuid{};
    std::size_t memory = 0;
    int mode = CU_COMPUTEMODE_DEFAULT;
    api_.check(api_.device(&device, ordinal), "cuDeviceGet");
    api_.check(api_.name(name.data(), longest, device), "cuDeviceGetName");
    api_.check(api_.bus_id(bus_id.data(), longest, device), "cuDeviceGetPCIBusId");
    api_.check(api_.uuid(&uuid, device), "cuDeviceGetUuid");
    api_.check(api_.total_memory(&memory, device), "cuDeviceTotalMem");
    api_.check(api_.attribute(&mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device), "cuDeviceGetAttribute");
    return {name.data(),
            to_hex({uuid.bytes, sizeof uuid.bytes}),
            bus_id.data(),
            memory,
            mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS,
            api_.number_of(CU_DEVICE_ATTRIBUTE_INTEGRATED, device) != 0,
            api_.number_of(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, device) != 0};
  }

  Api api_;
};

}  // namespace

bool has_nvidia_support() { return true; }

std::unique_ptr<CudaDriver> load_cuda() { return std::make_unique<LoadedDriver>(); }

}  // namespace ddpdoctor
