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
#include <set>
#include <utility>

#include "tests/doubles/knobs.h"

// A strict stand-in for libcuda.so.1. GPU_DOUBLE sets: gpus, version, clock (MHz), memory and free (MiB),
// mode=exclusive, init=CODE|hang|crash, upload=wrong|hang|CODE, peer=none|wrong|hang|CODE, and only=GPU, to which those
// last three and free then apply; link (MB/s from the host); and ledger=FOLDER, by which processes share the memory.
// calls=FILE gets a line for each launch of a graph and each registration.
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

struct CUstream_st {
  CUcontext context = nullptr;
  std::deque<std::function<bool()>> work;
  bool was_asked = false;  // since work was last added
  std::unique_ptr<CUgraph_st> capture;
};

namespace ddpdoctor {
namespace {

struct Block {
  std::size_t length;
  CUcontext owner;
  std::byte* backing;
};

struct Driver {
  pid_t started_by = 0;
  std::vector<int> visible;
  std::map<int, CUctx_st> contexts;
  std::list<CUstream_st> streams;
  std::map<const std::byte*, Block> on_device;
  std::map<const std::byte*, Block> pinned;
};

Driver& driver() {
  static Driver state;
  return state;
}

thread_local CUcontext current = nullptr;

int number(const std::string& name, int otherwise) {
  return std::stoi(knob("GPU_DOUBLE", name, std::to_string(otherwise)));
}
std::string fault(const std::string& name, int gpu) {
  return number("only", gpu) == gpu ? knob("GPU_DOUBLE", name) : "";
}
std::size_t total_memory() { return static_cast<std::size_t>(number("memory", 16384)) << 20U; }
std::string bus_id_of(int gpu) { return "0000:" + std::to_string(10 + gpu) + ":00.0"; }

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

std::byte* inside(const std::map<const std::byte*, Block>& blocks, const void* address, std::size_t length,
                  CUcontext owner) {
  const auto* first = static_cast<const std::byte*>(address);
  const auto next = blocks.upper_bound(first);
  if (next == blocks.begin()) return nullptr;
  const auto& [start, block] = *std::prev(next);
  const auto offset = static_cast<std::size_t>(first - start);
  return offset + length <= block.length && block.owner == owner ? block.backing + offset : nullptr;
}

std::byte* on_gpu(CUdeviceptr address, std::size_t length, CUcontext owner) {
  return inside(driver().on_device, std::bit_cast<void*>(address), length, owner);
}

std::byte* mapped(std::size_t length, int protection) {
  return static_cast<std::byte*>(
      ::mmap(nullptr, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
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
  ::munmap(block.backing, block.length);
  if (block.backing != address) ::munmap(address, block.length);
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
  return about(device, [&](int /*gpu*/) { std::snprintf(name, static_cast<std::size_t>(length), "Test double"); });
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
  if (attribute == CU_DEVICE_ATTRIBUTE_CLOCK_RATE)
    return about(device, [&](int /*gpu*/) { *value = 1000 * number("clock", 1500); });
  if (attribute != CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) return CUDA_ERROR_INVALID_VALUE;
  return about(device, [&](int /*gpu*/) {
    *value = knob("GPU_DOUBLE", "mode") == "exclusive" ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return about(device, [&](int gpu) { *can = device != peer && fault("peer", gpu) != "none" ? 1 : 0; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return about(device, [&](int gpu) {
    *context = &driver().contexts[gpu];
    (*context)->gpu = gpu;
  });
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
  driver().on_device[start] = {length, current, mapped(length, PROT_READ | PROT_WRITE)};
  current->used += length;
  note_use(*current);
  *address = std::bit_cast<CUdeviceptr>(start);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { return release(driver().on_device, std::bit_cast<void*>(address)); }

CUresult cuMemHostAlloc(void** address, std::size_t length, unsigned /*flags*/) {
  if (in_context() != CUDA_SUCCESS) return in_context();
  auto* start = mapped(length, PROT_READ | PROT_WRITE);
  driver().pinned[start] = {length, nullptr, start};
  *address = start;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) { return release(driver().pinned, address); }

// The real driver takes pageable memory too, but then blocks with no deadline.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t length, CUstream stream) {
  const auto result = queue_copy(stream, on_gpu(to, length, current), inside(driver().pinned, from, length, nullptr),
                                 length, current != nullptr ? fault("upload", current->gpu) : "");
  if (const int link = number("link", 0); link > 0 && result == CUDA_SUCCESS) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(static_cast<long>(length) / link);
    queue_on(stream, [end] { return std::chrono::steady_clock::now() >= end; });
  }
  return result;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t length, CUstream stream) {
  return queue_copy(stream, inside(driver().pinned, to, length, nullptr), on_gpu(from, length, current), length, "");
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t length, CUstream stream) {
  return queue_copy(stream, on_gpu(to, length, current), on_gpu(from, length, current), length, "");
}

// Without peer access, the driver goes through the host, which no fault of the direct path touches.
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, std::size_t length,
                           CUstream stream) {
  return queue_copy(stream, on_gpu(to, length, target), on_gpu(from, length, source), length,
                    source->peers.contains(target) ? fault("peer", source->gpu) : "");
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace ddpdoctor
