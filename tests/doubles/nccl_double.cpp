#include <arpa/inet.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <stdexcept>
#include <thread>
#include <utility>

#include "tests/doubles/cuda_double.h"
#include "tests/doubles/knobs.h"
#include "tests/doubles/nccl_arithmetic.h"
#include "tests/doubles/nccl_mesh.h"

// A strict stand-in for libnccl.so.2, which really moves data between processes, and logs in 2.28's words. NCCL_DOUBLE
// sets:
// - version; local=SHM (no peer access); nvlink=1; nvls=on|off|unbound;
// - net=IB, or IBext_v8 for NVIDIA's plugin; its list of `ports`; for each GPU, its `nic` among those, and gdr=1;
// - `rate`, in MB/s of a collective's input, and for each GPU, the send_rate of a pair;
// - a fault=hang|error|wrong|crash, which strikes `on` a transport, PCIe, NVLS, GDRDMA or init, or always; `after` so
// many
//   launches, or `from` so many bytes; `once`, by a file that it creates; with a `warning`, after so many that are
//   `harmless`.
// `aborts` names a file that gets a line for each abort.
struct ncclComm {  // NOLINT(readability-identifier-naming)
  ddpdoctor::Mesh mesh;
  int rank = 0;
  int size = 0;
  std::atomic<ncclResult_t> state = ncclInProgress;
  std::atomic<bool> is_aborted = false;
  std::set<std::string> transports;
  int launches = 0;
  std::function<void()> deferred;  // a launch that is still "connecting"
  int polls_left = 0;
};

namespace ddpdoctor {
namespace {

std::string setting(const std::string& name, const std::string& otherwise = "") {
  return knob("NCCL_DOUBLE", name, otherwise);
}
std::string setting_of(int gpu, const std::string& name, const std::string& otherwise = "") {
  return knob_of(gpu, "NCCL_DOUBLE", name, otherwise);
}
int version() { return std::stoi(setting("version", std::to_string(NCCL_VERSION_CODE))); }

// A file that is named gets the log instead, so it is lost to the caller.
void log(const char* level, const std::string& text) {
  if (variable("NCCL_DEBUG") != "INFO" || !variable("NCCL_DEBUG_FILE").empty()) return;
  std::printf("double:%d:%d [0] NCCL %s %s\n", ::getpid(), ::getpid(), level, text.c_str());
}

ncclResult_t refuse(ncclResult_t result, const std::string& why) {
  log("WARN", why);
  return result;
}

std::string warning() {
  auto text = setting("warning", "the fault that the test asked for");
  std::ranges::replace(text, '_', ' ');
  return text;
}

std::string fault_now(const ncclComm& comm, bool is_init) {
  const auto on = setting("on");
  const bool applies =
      is_init ? on == "init"
              : (on.empty() || comm.transports.contains(on)) && comm.launches > std::stoi(setting("after", "0"));
  const auto once = setting("once");
  if (!applies || (!once.empty() && ::open(once.c_str(), O_CREAT | O_EXCL | O_WRONLY, 0600) < 0)) return "";
  if (setting("fault") == "crash") std::abort();
  return setting("fault");
}

// Only NCCL's own verbs transport heeds NCCL_IB_DISABLE.
std::string network() {
  const auto net = setting("net", "Socket");
  return variable("NCCL_NET") == "Socket" || (net == "IB" && variable("NCCL_IB_DISABLE") == "1") ? "Socket" : net;
}

// It returns what follows "via" in the log, and notes what that goes through.
std::string connect_to(ncclComm& comm, int gpu, bool is_local) {
  const auto is_on = [](const char* name) { return variable(name) != "1"; };
  const bool has_nvlink = setting("nvlink") == "1";
  const auto level = variable("NCCL_P2P_LEVEL");
  const bool is_within_level = level != "LOC" && (level != "NVL" || has_nvlink);
  if (is_local && is_on("NCCL_P2P_DISABLE") && is_within_level && setting("local") != "SHM") {
    comm.transports.insert({"P2P", has_nvlink ? "NVLink" : "PCIe"});
    return "P2P/CUMEM";
  }
  if (is_local && is_on("NCCL_SHM_DISABLE")) return *comm.transports.insert("SHM").first + "/direct/direct";
  if (network() == "Socket") return "NET/" + *comm.transports.insert("Socket").first + "/0";
  comm.transports.insert("IB");
  const bool is_direct = setting_of(gpu, "gdr") == "1" && variable("NCCL_NET_GDR_LEVEL") != "LOC";
  if (is_direct) comm.transports.insert("GDRDMA");
  return "NET/" + network() + "/" + setting_of(gpu, "nic", "0") + (is_direct ? "/GDRDMA" : "");
}

void log_start(ncclComm& comm, int gpu) {
  for (int i = 0; i < std::stoi(setting("harmless", "0")); ++i) {
    log("WARN", "NET/OFI Only EFA provider is supported");
    log("WARN", "Call to ibv_open_device failed");
    log("WARN", "NET/IB : Unable to open device mlx5_" + std::to_string(i));
  }
  if (variable("NCCL_RAS_ENABLE") != "0") note_call("RAS listens");
  std::string list;
  for (int number = 0; const auto& port : entries_of(setting("ports")))
    list += " [" + std::to_string(number++) + "]" + port + ":1/IB";
  if (network() != "Socket" && !list.empty()) log("INFO", "NET/IB : Using" + list + " [RO]; OOB eth0:10.7.0.1<0>");
  const auto nvls = setting("nvls");
  if (nvls.empty() || comm.size == 1 || variable("NCCL_NVLS_ENABLE") == "0") return;
  log("INFO", std::string("NVLS multicast support is ") + (nvls == "off" ? "not " : "") + "available on dev " +
                  std::to_string(gpu) + " (NVLS_NCHANNELS 16)");
  if (nvls == "on") comm.transports.insert("NVLS");
  if (nvls == "unbound") {
    log("INFO",
        "Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA error 1 'invalid argument'. "
        "Proceeding without NVLS support.");
  }
}

ncclResult_t bootstrap(ncclComm& comm, const sockaddr_in& root, const RankCard& own, int gpu) try {
  log_start(comm, gpu);
  const auto fault = fault_now(comm, true);
  if (fault == "error") return refuse(ncclUnhandledCudaError, warning());
  if (fault == "hang") return ncclInProgress;
  comm.mesh.join(root, own, comm.size);
  for (const auto& peer : comm.mesh.cards()) {
    if (peer.rank == own.rank) continue;
    if (peer.version != own.version) return refuse(ncclInvalidUsage, "Mismatched NCCL version detected");
    if (peer.host == own.host && peer.bus_id == own.bus_id) return refuse(ncclInvalidUsage, "Duplicate GPU detected");
    const auto way = connect_to(comm, gpu, own.host == peer.host);
    log("INFO",
        std::string("Channel 00/0 : 0[0] -> 1[1] ") + (way.starts_with("NET") ? "[receive] " : "") + "via " + way);
  }
  return ncclSuccess;
} catch (const std::exception& error) {
  return refuse(ncclSystemError, error.what());
}

// One call: what goes to which peer, who is heard from, and what becomes of that. The tag must match at both ends.
struct Call {
  std::string tag;
  std::vector<std::pair<int, std::span<const std::byte>>> sends;
  std::vector<int> sources;
  std::span<std::byte> result;
  std::function<std::string(const std::vector<std::string>&)> combine;
  std::vector<std::string> heard;
};

struct Group {
  int depth = 0;
  ncclComm* comm = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Call> calls;
};
thread_local Group group;

// The calls of one launch. Inputs are read when the stream gets to it, not when it was queued.
class Kernel {
 public:
  Kernel(ncclComm& comm, std::vector<Call> calls) : comm_(&comm), calls_(std::move(calls)) {
    const auto& sends = calls_.front().sends;
    const auto bytes = static_cast<long>(sends.empty() ? 0 : sends.front().second.size());
    if (bytes >= std::stol(setting("from", "0"))) fault_ = fault_now(comm, false);
    const auto rate =
        std::stol(setting_of(current_gpu(), calls_.front().tag.starts_with("pair") ? "send_rate" : "rate", "0"));
    if (rate > 0) length_ = std::chrono::microseconds(bytes / rate);
  }

  // After an error it spins until the abort, as NCCL's do.
  bool operator()() {
    if (comm_->is_aborted) return true;
    if (fault_ == "error" && comm_->state == ncclSuccess) comm_->state = refuse(ncclSystemError, warning());
    if (fault_ == "hang" || comm_->state != ncclSuccess) return false;
    if (!end_) end_ = std::chrono::steady_clock::now() + length_;
    if (std::chrono::steady_clock::now() < end_) {
      ::usleep(200);
      return false;
    }
    try {
      return advance();
    } catch (const std::exception& error) {
      comm_->state = refuse(ncclRemoteError, error.what());
      return false;
    }
  }

 private:
  bool advance() {
    auto& mesh = comm_->mesh;
    for (auto& call : calls_) {
      for (const auto& [peer, bytes] : std::exchange(call.sends, {})) {
        mesh.post(peer, call.tag + std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
      }
    }
    const bool is_sent = mesh.flush();
    for (; done_ < calls_.size(); ++done_) {
      auto& call = calls_[done_];
      while (call.heard.size() < call.sources.size()) {
        const auto message = mesh.take(call.sources[call.heard.size()]);
        if (!message) return false;
        if (!message->starts_with(call.tag)) throw std::runtime_error("the ranks made different calls");
        call.heard.push_back(message->substr(call.tag.size()));
      }
      if (call.sources.empty()) continue;
      call.combine(call.heard).copy(reinterpret_cast<char*>(call.result.data()), call.result.size());
      if (fault_ == "wrong") call.result[call.result.size() / 2] ^= std::byte{0x40};
    }
    return is_sent;
  }

  ncclComm* comm_;
  std::vector<Call> calls_;
  std::string fault_;
  std::size_t done_ = 0;
  std::chrono::microseconds length_{};
  std::optional<std::chrono::steady_clock::time_point> end_;
};

ncclResult_t launch() {
  auto [depth, comm, stream, calls] = std::exchange(group, {});
  if (comm == nullptr) return ncclSuccess;
  ++comm->launches;
  const auto queue = [on = stream, kernel = Kernel(*comm, std::move(calls))] { queue_on(on, kernel); };
  // Now and then a launch has connections to make, and reaches the stream only later.
  if (comm->launches % 7 != 1 || variable("NCCL_COMM_BLOCKING") == "1") {
    queue();
    return ncclSuccess;
  }
  comm->deferred = queue;
  comm->polls_left = 3;
  return ncclInProgress;
}

// From ncclMemAlloc, and whether it is registered.
std::map<void*, bool>& own_memory() {
  static std::map<void*, bool> blocks;
  return blocks;
}

ncclResult_t registered(const std::string& call, void* address, std::size_t length) {
  if (!own_memory().contains(address) || backing_of(address, length) == nullptr)
    return refuse(ncclInvalidArgument, "not from ncclMemAlloc");
  own_memory()[address] = true;
  note_call(call);
  return ncclSuccess;
}

std::string joined(const std::vector<std::string>& parts) {
  std::string all;
  for (const auto& part : parts) all += part;
  return all;
}

// Which ranks a call sends to or hears from: all, none, or one.
constexpr int all = -1;
constexpr int none = -2;

struct Shape {
  std::string name;
  std::size_t count;
  ncclDataType_t type;
  int to;
  int from;
  std::optional<ncclRedOp_t> op;
  bool sends_parts = false;
  bool receives_parts = false;
};

ncclResult_t add(const Shape& shape, const void* send, void* receive, ncclComm* comm, cudaStream_t stream) {
  if (comm == nullptr || comm->state != ncclSuccess || comm->deferred)
    return refuse(ncclInvalidArgument, "the communicator is not ready");
  if (current_bus_id() != comm->mesh.cards()[static_cast<std::size_t>(comm->rank)].bus_id.data())
    return refuse(ncclUnhandledCudaError, "no context, or another GPU's");
  if (version() < NCCL_VERSION(2, 10, 0) && (shape.type == ncclBfloat16 || shape.op == ncclAvg))
    return refuse(ncclInvalidArgument, "unknown type or operation");
  const auto part = shape.count * width_of(shape.type);
  const auto length = [&](bool has_parts) { return part * static_cast<std::size_t>(has_parts ? comm->size : 1); };
  const auto* input = backing_of(send, length(shape.sends_parts));
  auto* output = backing_of(receive, length(shape.receives_parts));
  if ((shape.to != none && input == nullptr) || (shape.from != none && output == nullptr))
    return refuse(ncclInvalidArgument, "not this GPU's memory");

  Call call{.tag = shape.name + " " + std::to_string(shape.type) + " " + std::to_string(shape.count) + ":",
            .combine = joined};
  if (shape.from != none) call.result = {output, length(shape.receives_parts)};
  if (shape.op) call.combine = [shape](const auto& shares) { return reduction_of(shares, shape.type, *shape.op); };
  for (int peer = 0; peer < comm->size; ++peer) {
    const auto offset = shape.sends_parts ? part * static_cast<std::size_t>(peer) : 0;
    if (shape.to == all || shape.to == peer) call.sends.emplace_back(peer, std::span(input + offset, part));
    if (shape.from == all || shape.from == peer) call.sources.push_back(peer);
  }
  // Sends and receives of one group run at the same time, so they must not overlap.
  for (const auto& earlier : group.calls) {
    for (const auto& [peer, bytes] : earlier.sends) {
      if (shape.name == "pair" && !call.result.empty() && bytes.data() == call.result.data())
        return refuse(ncclInvalidUsage, "a send and a receive overlap");
    }
  }
  group.comm = comm;
  group.stream = stream;
  group.calls.push_back(std::move(call));
  return group.depth > 0 ? ncclSuccess : launch();
}

}  // namespace

// The names, the parameters' too, are those of nccl.h.
// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

ncclResult_t ncclGetVersion(int* code) {
  *code = version();
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote error" : "local error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const auto chosen = chosen_interface();
  if (!chosen) return refuse(ncclInvalidUsage, "Bootstrap : no socket interface found");
  log("INFO", "Bootstrap: Using " + chosen->first + ":" + ::inet_ntoa(chosen->second) + "<0>");
  const auto root = open_root(chosen->second);
  *id = {};
  std::memcpy(&id->internal[version() < NCCL_VERSION(2, 16, 0) ? 0 : 8], &root, sizeof root);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  const ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
  const auto chosen = chosen_interface();
  if (config->magic != fresh.magic || !chosen) return refuse(ncclInvalidArgument, "no configuration or interface");
  if (current_bus_id().empty()) return refuse(ncclUnhandledCudaError, "no current context");
  RankCard own{rank, version(), {.sin_family = AF_INET, .sin_addr = chosen->second}};
  ::gethostname(own.host.data(), own.host.size() - 1);
  if (const auto named = variable("NCCL_HOSTID"); !named.empty())
    named.copy((own.host = {}).data(), own.host.size() - 1);
  current_bus_id().copy(own.bus_id.data(), own.bus_id.size() - 1);
  sockaddr_in root{};
  std::memcpy(&root, &id.internal[version() < NCCL_VERSION(2, 16, 0) ? 0 : 8], sizeof root);

  auto* comm = *made = new ncclComm{.rank = rank, .size = size};
  std::thread([=, gpu = current_gpu()] { comm->state = bootstrap(*comm, root, own, gpu); }).detach();
  const bool blocks = variable("NCCL_COMM_BLOCKING", std::to_string(config->blocking)) != "0";
  while (blocks && comm->state == ncclInProgress) ::usleep(1000);
  return blocks ? comm->state.load() : ncclInProgress;
}

ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  return ncclCommInitRankConfig(made, size, id, rank, &config);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (comm->deferred && --comm->polls_left == 0) std::exchange(comm->deferred, nullptr)();
  *state = comm->deferred ? ncclInProgress : comm->state.load();
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  comm->is_aborted = true;
  const int file = ::open(setting("aborts").c_str(), O_CREAT | O_APPEND | O_WRONLY, 0600);
  return file < 0 || ::write(file, "abort\n", 6) > 0 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclMemAlloc(void** address, std::size_t length) {
  CUdeviceptr made = 0;
  if (cuMemAlloc(&made, length) != CUDA_SUCCESS) return ncclUnhandledCudaError;
  own_memory()[*address = std::bit_cast<void*>(made)] = false;
  return ncclSuccess;
}

ncclResult_t ncclMemFree(void* address) {
  if (own_memory().at(address)) std::abort();  // it is still registered
  own_memory().erase(address);
  return cuMemFree(std::bit_cast<CUdeviceptr>(address)) == CUDA_SUCCESS ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclCommRegister(ncclComm_t /*comm*/, void* address, std::size_t length, void** handle) {
  return registered("ncclCommRegister", *handle = address, length);
}

ncclResult_t ncclCommDeregister(ncclComm_t /*comm*/, void* handle) {
  own_memory().at(handle) = false;
  return ncclSuccess;
}

ncclResult_t ncclCommWindowRegister(ncclComm_t /*comm*/, void* address, std::size_t length, ncclWindow_t* window,
                                    int flags) {
  if (version() < NCCL_VERSION(2, 27, 0) || flags != NCCL_WIN_COLL_SYMMETRIC) return ncclInvalidUsage;
  *window = static_cast<ncclWindow_t>(address);
  return registered("ncclCommWindowRegister", address, length);
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) { return ncclCommDeregister(comm, window); }

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return group.depth == 0 ? ncclInvalidUsage : --group.depth > 0 ? ncclSuccess : launch(); }

ncclResult_t ncclAllReduce(const void* send, void* receive, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return add({"allreduce", count, type, all, all, op}, send, receive, comm, stream);
}

ncclResult_t ncclBroadcast(const void* send, void* receive, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return add({"broadcast", count, type, comm->rank == root ? all : none, root}, send, receive, comm, stream);
}

ncclResult_t ncclReduce(const void* send, void* receive, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return add({"reduce", count, type, root, comm->rank == root ? all : none, op}, send, receive, comm, stream);
}

ncclResult_t ncclAllGather(const void* send, void* receive, std::size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return add({"allgather", count, type, all, all, std::nullopt, false, true}, send, receive, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return add({"reduce_scatter", count, type, all, all, op, true}, send, receive, comm, stream);
}

ncclResult_t ncclSend(const void* send, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add({"pair", count, type, peer, none}, send, nullptr, comm, stream);
}

ncclResult_t ncclRecv(void* receive, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add({"pair", count, type, none, peer}, nullptr, receive, comm, stream);
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace ddpdoctor
