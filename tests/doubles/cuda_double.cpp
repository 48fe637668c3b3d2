#include "tests/doubles/cuda_double.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <csignal>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "tests/doubles/knobs.h"

// A strict stand-in for libcuda.so.1. GPU_DOUBLE sets: gpus, version, name, bus, generation, clock (MHz), memory and
// free (MiB), integrated=1, mode=exclusive, init=CODE|hang|crash, open=hang|CODE, pin=CODE, upload=wrong|hang|CODE,
// peer=none|wrong|hang|CODE, and only=GPU, to which those from open on and free then apply; stuck=N, for a bad bit in
// the Nth block that is copied whole; and ledger=FOLDER, by which processes share the memory. calls=FILE gets a line
// for each launch of a graph and each registration.
//
// Events tell a clock of the stream's own, on which a copy takes its length over host_rate, or over the source's
// peer_rate, in MB/s; far_rate is for peers that `switch` doesn't give the same name. With `link`, a copy from the host
// is that slow on the host's clock too.
struct CUctx_st {
  int gpu = 0;
  std::size_t used = 0;
  std::set<CUctx_st*> peers;
  CUresult sticky_error = CUDA_SUCCESS;
};

struct CUgraph_st {
  std::vector<std::function<bool()>> work;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUevent_st {
  std::optional<std::chrono::nanoseconds> time;
};

struct CUstream_st {
  CUcontext context = nullptr;
  std::deque<std::function<bool()>> work;
  bool was_asked = false;  // since work was last added
  std::unique_ptr<CUgraph_st> capture;
  std::chrono::nanoseconds clock{};
  std::tuple<std::byte*, const std::byte*, std::size_t> last_copy;
};

namespace ddpdoctor {
namespace {

struct Block {
  std::size_t length;
  CUcontext owner;
  std::shared_ptr<std::byte> backing;  // whole copies share it, or 80 GB would not fit in a test
};

struct Driver {
  pid_t started_by = 0;
  std::vector<int> visible;
  std::map<int, CUctx_st> contexts;
  std::list<CUstream_st> streams;
  std::map<const std::byte*, Block> on_device;
  std::map<const std::byte*, Block> pinned;
  int whole_copies = 0;
};

Driver& driver() {
  static Driver state;
  return state;
}

thread_local CUcontext current = nullptr;

int number(const std::string& name, int otherwise) {
  return std::stoi(knob("GPU_DOUBLE", name, std::to_string(otherwise)));
}
int number_of(int gpu, const std::string& name, int otherwise) {
  return std::stoi(knob_of(gpu, "GPU_DOUBLE", name, std::to_string(otherwise)));
}
std::string fault(const std::string& name, int gpu) {
  return number("only", gpu) == gpu ? knob_of(gpu, "GPU_DOUBLE", name) : "";
}
std::size_t total_memory() { return static_cast<std::size_t>(number("memory", 16384)) << 20U; }

[[noreturn]] void hang() {
  for (;;) ::pause();
}

// The driver doesn't survive a fork.
CUresult started() { return driver().started_by == ::getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED; }

CUresult in_context() {
  if (started() != CUDA_SUCCESS) return started();
  return current == nullptr ? CUDA_ERROR_INVALID_CONTEXT : current->sticky_error;
}

template <class Answer>
CUresult about(CUdevice device, const Answer& answer) {
  if (started() != CUDA_SUCCESS) return started();
  if (device < 0 || std::cmp_greater_equal(device, driver().visible.size())) return CUDA_ERROR_INVALID_DEVICE;
  answer(driver().visible[static_cast<std::size_t>(device)]);
  return CUDA_SUCCESS;
}

std::byte* mapped(std::size_t length, int protection) {
  return static_cast<std::byte*>(
      ::mmap(nullptr, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

std::shared_ptr<std::byte> new_backing(std::size_t length) {
  return {mapped(length, PROT_READ | PROT_WRITE), [length](std::byte* start) { ::munmap(start, length); }};
}

std::byte* inside(std::map<const std::byte*, Block>& blocks, const void* address, std::size_t length, CUcontext owner) {
  const auto* first = static_cast<const std::byte*>(address);
  const auto next = blocks.upper_bound(first);
  if (next == blocks.begin()) return nullptr;
  auto& [start, block] = *std::prev(next);
  const auto offset = static_cast<std::size_t>(first - start);
  if (offset + length > block.length || block.owner != owner) return nullptr;
  if (block.backing.use_count() > 1) {
    const auto shared = std::exchange(block.backing, new_backing(block.length));
    std::memcpy(block.backing.get(), shared.get(), block.length);
  }
  return block.backing.get() + offset;
}

std::byte* on_gpu(CUdeviceptr address, std::size_t length, CUcontext owner) {
  return inside(driver().on_device, std::bit_cast<void*>(address), length, owner);
}

// Only on an idle stream, where nothing can tell when it was done.
bool share_whole_block(CUdeviceptr to, CUdeviceptr from, std::size_t length, CUstream stream) {
  auto& blocks = driver().on_device;
  const auto target = blocks.find(std::bit_cast<std::byte*>(to));
  const auto source = blocks.find(std::bit_cast<std::byte*>(from));
  const auto is_whole = [&](auto block) {
    return block != blocks.end() && block->second.length == length && block->second.owner == current;
  };
  if (in_context() != CUDA_SUCCESS || length < 16 << 20 || stream->capture || !stream->work.empty() ||
      !is_whole(target) || !is_whole(source))
    return false;
  target->second.backing = source->second.backing;
  static const int stuck = number_of(current->gpu, "stuck", 0);
  static CUdeviceptr bad_block = 0;
  if (++driver().whole_copies == stuck) bad_block = to;
  if (to == bad_block) on_gpu(to, length, current)[length / 3] |= std::byte{8};
  return true;
}

void spend(CUstream stream, std::size_t length, int megabytes_a_second) {
  queue_on(stream, [=] {
    stream->clock += std::chrono::nanoseconds(1000 * static_cast<long>(length) / megabytes_a_second);
    return true;
  });
}

std::string ledger() { return knob("GPU_DOUBLE", "ledger"); }

// A file for each process and GPU, whose length is the MiB that it holds.
void note_use(const CUctx_st& context) {
  if (ledger().empty()) return;
  const auto path = ledger() + "/" + std::to_string(::getpid()) + "." + std::to_string(context.gpu);
  std::ofstream(path, std::ios::app).close();
  std::filesystem::resize_file(path, context.used >> 20U);
}

std::size_t held_by_others() {
  std::size_t held = 0;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(ledger(), ignored)) {
    const auto pid = entry.path().stem().string();
    const bool is_live = std::filesystem::exists("/proc/" + pid + "/exe", ignored);
    if (is_live && std::stoi(pid) != ::getpid() && entry.path().extension() == "." + std::to_string(current->gpu))
      held += entry.file_size() << 20U;
  }
  return held;
}

std::size_t free_memory() {
  const auto stated = fault("free", current->gpu);
  const std::size_t offered = stated.empty() ? total_memory() : std::stoul(stated) << 20U;
  return offered - std::min(offered, current->used + held_by_others());
}

CUresult queue_copy(CUstream stream, std::byte* to, const std::byte* from, std::size_t length, const std::string& how) {
  if (in_context() != CUDA_SUCCESS) return in_context();
  if (to == nullptr || from == nullptr) return CUDA_ERROR_INVALID_VALUE;
  // Nothing can tell a repeat that is queued right behind it, and a batch of them would take long.
  const auto same = std::tuple(to, from, length);
  if (stream != nullptr && std::exchange(stream->last_copy, same) == same && !stream->work.empty() &&
      length >= 16 << 20)
    return CUDA_SUCCESS;
  const auto copy = [=, context = current] {
    if (how == "hang") return false;
    std::memcpy(to, from, length);
    if (how == "wrong") to[length / 2] ^= std::byte{4};
    if (!how.empty() && how != "wrong") context->sticky_error = static_cast<CUresult>(std::stoi(how));
    return true;
  };
  return queue_on(stream, copy) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

void advance(CUstream_st& stream) {
  while (!stream.work.empty() && stream.work.front()()) stream.work.pop_front();
}

// As in the driver, freeing waits for the GPU for as long as that takes.
CUresult release(std::map<const std::byte*, Block>& blocks, void* address) {
  if (in_context() != CUDA_SUCCESS) return in_context();
  for (auto& stream : driver().streams) {
    while (stream.context == current && !stream.work.empty()) advance(stream);
  }
  const auto held = blocks.extract(static_cast<std::byte*>(address));
  if (!held) return CUDA_ERROR_INVALID_VALUE;
  const auto& block = held.mapped();
  if (block.owner != nullptr) {
    block.owner->used -= block.length;
    note_use(*block.owner);
  }
  if (block.backing.get() != address) ::munmap(address, block.length);
  return CUDA_SUCCESS;
}

// The list ends at the first entry that names no GPU.
CUresult read_mask() {
  const int gpus = number("gpus", 1);
  auto& visible = driver().visible;
  visible.resize(std::getenv("CUDA_VISIBLE_DEVICES") == nullptr ? static_cast<std::size_t>(gpus) : 0);
  std::iota(visible.begin(), visible.end(), 0);
  std::istringstream entries(variable("CUDA_VISIBLE_DEVICES"));
  for (std::string entry; std::getline(entries, entry, ',');) {
    if (entry.empty() || std::isdigit(entry.front()) == 0 || std::stoi(entry) >= gpus) break;
    if (std::ranges::count(visible, std::stoi(entry)) > 0) return CUDA_ERROR_INVALID_DEVICE;
    visible.push_back(std::stoi(entry));
  }
  return visible.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

}  // namespace

std::byte* backing_of(const void* device_address, std::size_t length) {
  return inside(driver().on_device, device_address, length, current);
}

bool queue_on(CUstream stream, std::function<bool()> work) {
  if (stream == nullptr || stream->context != current) return false;
  stream->capture ? stream->capture->work.push_back(std::move(work)) : stream->work.push_back(std::move(work));
  stream->was_asked = false;
  return true;
}

bool queue_timed(CUstream stream, std::chrono::nanoseconds length, std::function<void()> work) {
  using Clock = std::chrono::steady_clock;
  return queue_on(stream, [=, work = std::move(work), end = std::optional<Clock::time_point>()]() mutable {
    if (!end) {
      end = Clock::now() + length;
      stream->clock += length;
      work();
    }
    ::usleep(200);  // or whoever waits would take a core
    return Clock::now() >= end;
  });
}

int current_gpu() { return in_context() == CUDA_SUCCESS ? current->gpu : -1; }

void note_call(const std::string& call) { std::ofstream(knob("GPU_DOUBLE", "calls"), std::ios::app) << call + "\n"; }

std::string current_bus_id() { return in_context() == CUDA_SUCCESS ? bus_id_of(current->gpu) : ""; }

// The names, the parameters' too, are those of cuda.h.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

CUresult cuInit(unsigned flags) {
  const auto how = knob("GPU_DOUBLE", "init");
  if (how == "hang") hang();
  if (how == "crash") {
    std::signal(SIGSEGV, SIG_DFL);  // or a sanitizer would report it
    std::raise(SIGSEGV);
  }
  if (!how.empty()) return static_cast<CUresult>(std::stoi(how));
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (driver().started_by != 0) return started();
  const auto result = read_mask();
  if (result == CUDA_SUCCESS) driver().started_by = ::getpid();
  return result;
}

CUresult cuDriverGetVersion(int* version) {
  *version = number("version", CUDA_VERSION);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  return about(0, [&](int /*gpu*/) { *count = static_cast<int>(driver().visible.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return about(ordinal, [&](int /*gpu*/) { *device = ordinal; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return about(device, [&](int gpu) {
    auto text = knob_of(gpu, "GPU_DOUBLE", "name", "Test_double");
    std::ranges::replace(text, '_', ' ');
    std::snprintf(name, static_cast<std::size_t>(length), "%s", text.c_str());
  });
}

CUresult cuDeviceGetPCIBusId(char* id, int length, CUdevice device) {
  return about(device,
               [&](int gpu) { std::snprintf(id, static_cast<std::size_t>(length), "%s", bus_id_of(gpu).c_str()); });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return about(device, [&](int gpu) {
    ::gethostname(&uuid->bytes[1], sizeof uuid->bytes - 1);
    uuid->bytes[0] = static_cast<char>(gpu);
  });
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice device) {
  return about(device, [&](int /*gpu*/) { *bytes = total_memory(); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const std::map<CUdevice_attribute, int> numbers{
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1000 * number("clock", 1500)},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, number("generation", 8)},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 108},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 4 << 20},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, number("integrated", 0)}};
  if (numbers.contains(attribute)) return about(device, [&](int /*gpu*/) { *value = numbers.at(attribute); });
  if (attribute != CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) return CUDA_ERROR_INVALID_VALUE;
  return about(device, [&](int /*gpu*/) {
    *value = knob("GPU_DOUBLE", "mode") == "exclusive" ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return about(device, [&](int gpu) { *can = device != peer && fault("peer", gpu) != "none" ? 1 : 0; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  std::string how;
  const auto result = about(device, [&](int gpu) {
    how = fault("open", gpu);
    *context = &driver().contexts[gpu];
    (*context)->gpu = gpu;
    note_use(**context);
  });
  if (how == "hang") hang();
  return how.empty() ? result : static_cast<CUresult>(std::stoi(how));
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  static std::list<CUevent_st> events;
  *event = &events.emplace_back();
  return in_context();
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->time.reset();
  const auto mark = [=] {
    event->time = stream->clock;
    return true;
  };
  return queue_on(stream, mark) ? in_context() : CUDA_ERROR_INVALID_HANDLE;
}

// Under the name that every driver has.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  if (!start->time || !end->time) return CUDA_ERROR_NOT_READY;
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return in_context();
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return started();
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned /*flags*/) {
  if (in_context() != CUDA_SUCCESS) return in_context();
  if (current->peers.size() == 8) return CUDA_ERROR_TOO_MANY_PEERS;
  return current->peers.insert(peer).second ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  if (in_context() != CUDA_SUCCESS) return in_context();
  return current->peers.erase(peer) > 0 ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) {
  if (in_context() == CUDA_SUCCESS) *stream = &driver().streams.emplace_back(CUstream_st{current});
  return in_context();
}

// Work happens only here, and never at the first asking.
CUresult cuStreamQuery(CUstream stream) {
  if (in_context() != CUDA_SUCCESS) return in_context();
  if (stream == nullptr || stream->context != current) return CUDA_ERROR_INVALID_HANDLE;
  if (stream->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (std::exchange(stream->was_asked, true)) advance(*stream);
  return stream->work.empty() ? in_context() : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  if (stream == nullptr || stream->context != current || stream->capture) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capture = std::make_unique<CUgraph_st>();
  return in_context();
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  *graph = stream->capture.release();
  return *graph != nullptr ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long /*flags*/) {
  *ready = new CUgraphExec_st{*graph};
  return in_context();
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
  note_call("cuGraphLaunch " + std::to_string(ready->work.size()));
  const auto is_queued = [&](const auto& work) { return queue_on(stream, work); };
  return std::ranges::all_of(ready->work, is_queued) ? in_context() : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
  delete ready;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  if (in_context() != CUDA_SUCCESS) return in_context();
  *free = free_memory();
  *total = total_memory();
  return CUDA_SUCCESS;
}

// The address that the caller gets faults when the host touches it.
CUresult cuMemAlloc(CUdeviceptr* address, std::size_t length) {
  if (in_context() != CUDA_SUCCESS) return in_context();
  if (length == 0) return CUDA_ERROR_INVALID_VALUE;
  if (length > free_memory()) return CUDA_ERROR_OUT_OF_MEMORY;
  const auto* start = mapped(length, PROT_NONE);
  driver().on_device[start] = {length, current, new_backing(length)};
  current->used += length;
  note_use(*current);
  *address = std::bit_cast<CUdeviceptr>(start);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { return release(driver().on_device, std::bit_cast<void*>(address)); }

CUresult cuMemHostAlloc(void** address, std::size_t length, unsigned /*flags*/) {
  if (in_context() != CUDA_SUCCESS) return in_context();
  if (const auto code = fault("pin", current->gpu); !code.empty()) return static_cast<CUresult>(std::stoi(code));
  const auto backing = new_backing(length);
  driver().pinned[backing.get()] = {length, nullptr, backing};
  *address = backing.get();
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) { return release(driver().pinned, address); }

// The real driver takes pageable memory too, but then blocks with no deadline.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t length, CUstream stream) {
  const auto result = queue_copy(stream, on_gpu(to, length, current), inside(driver().pinned, from, length, nullptr),
                                 length, current != nullptr ? fault("upload", current->gpu) : "");
  if (result != CUDA_SUCCESS) return result;
  if (const int link = number("link", 0); link > 0) {
    queue_timed(stream, std::chrono::microseconds(static_cast<long>(length) / link), [] {});
  } else {
    spend(stream, length, number_of(current->gpu, "host_rate", 25000));
  }
  return result;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t length, CUstream stream) {
  return queue_copy(stream, inside(driver().pinned, to, length, nullptr), on_gpu(from, length, current), length, "");
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t length, CUstream stream) {
  if (share_whole_block(to, from, length, stream)) return CUDA_SUCCESS;
  return queue_copy(stream, on_gpu(to, length, current), on_gpu(from, length, current), length, "");
}

// Without peer access, the driver goes through the host, which no fault of the direct path touches.
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, std::size_t length,
                           CUstream stream) {
  const auto rate_of = [](CUcontext end) { return number_of(end->gpu, "peer_rate", 25000); };
  const bool is_near = knob_of(source->gpu, "GPU_DOUBLE", "switch") == knob_of(target->gpu, "GPU_DOUBLE", "switch");
  spend(stream, length, std::min({rate_of(source), rate_of(target), is_near ? INT32_MAX : number("far_rate", 15000)}));
  return queue_copy(stream, on_gpu(to, length, target), on_gpu(from, length, source), length,
                    source->peers.contains(target) ? fault("peer", source->gpu) : "");
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace ddpdoctor
