// The part of the CUDA driver's interface that we use.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "devices/symbol.h"

namespace ddpdoctor::cuda {

struct Context;
struct Stream;
struct Event;
struct Graph;
struct ReadyGraph;

using Result = int;
using Device = int;
using Address = std::uint64_t;
using Uuid = std::array<char, 16>;

constexpr Result success = 0;
constexpr Result not_ready = 600;
constexpr int exclusive_process_mode = 3;
constexpr unsigned non_blocking_stream = 1;
constexpr unsigned portable_memory = 1;
constexpr unsigned plain_event = 0;
constexpr int capture_this_thread = 1;

// NOLINTNEXTLINE(performance-enum-size): the driver takes an int
enum class Attribute : int {
  clock_rate = 13,
  multiprocessors = 16,
  is_integrated = 18,
  compute_mode = 20,
  cache_size = 38,
  generation = 75,
  uses_host_page_tables = 100,
};

constexpr NvidiaCall<unsigned> init{"cuInit"};
constexpr NvidiaCall<int*> version{"cuDriverGetVersion"};
constexpr NvidiaCall<Result, const char**> error_name{"cuGetErrorName"};
constexpr NvidiaCall<int*> count{"cuDeviceGetCount"};
constexpr NvidiaCall<Device*, int> device{"cuDeviceGet"};
constexpr NvidiaCall<char*, int, Device> name{"cuDeviceGetName"};
constexpr NvidiaCall<char*, int, Device> bus_id{"cuDeviceGetPCIBusId"};
constexpr NvidiaCall<std::size_t*, Device> total_memory{"cuDeviceTotalMem_v2"};
constexpr NvidiaCall<int*, Attribute, Device> attribute{"cuDeviceGetAttribute"};
constexpr NvidiaCall<int*, Device, Device> can_access{"cuDeviceCanAccessPeer"};
constexpr NvidiaCall<Context**, Device> retain{"cuDevicePrimaryCtxRetain"};
constexpr NvidiaCall<Context*> set_current{"cuCtxSetCurrent"};
constexpr NvidiaCall<Context*, unsigned> enable_peer{"cuCtxEnablePeerAccess"};
constexpr NvidiaCall<Context*> disable_peer{"cuCtxDisablePeerAccess"};
constexpr NvidiaCall<Stream**, unsigned> create_stream{"cuStreamCreate"};
constexpr NvidiaCall<Stream*> query{"cuStreamQuery"};
constexpr NvidiaCall<std::size_t*, std::size_t*> memory_info{"cuMemGetInfo_v2"};
constexpr NvidiaCall<Address*, std::size_t> allocate{"cuMemAlloc_v2"};
constexpr NvidiaCall<Address> release{"cuMemFree_v2"};
constexpr NvidiaCall<void**, std::size_t, unsigned> pin{"cuMemHostAlloc"};
constexpr NvidiaCall<void*> unpin{"cuMemFreeHost"};
constexpr NvidiaCall<Address, const void*, std::size_t, Stream*> upload{"cuMemcpyHtoDAsync_v2"};
constexpr NvidiaCall<void*, Address, std::size_t, Stream*> download{"cuMemcpyDtoHAsync_v2"};
constexpr NvidiaCall<Address, Address, std::size_t, Stream*> copy{"cuMemcpyDtoDAsync_v2"};
constexpr NvidiaCall<Address, Context*, Address, Context*, std::size_t, Stream*> copy_peer{"cuMemcpyPeerAsync"};
constexpr NvidiaCall<Uuid*, Device> uuid{"cuDeviceGetUuid"};
constexpr NvidiaCall<Uuid*, Device> instance_uuid{"cuDeviceGetUuid_v2"};
constexpr NvidiaCall<Event**, unsigned> create_event{"cuEventCreate"};
constexpr NvidiaCall<Event*, Stream*> record_event{"cuEventRecord"};
constexpr NvidiaCall<float*, Event*, Event*> elapsed{"cuEventElapsedTime"};
constexpr NvidiaCall<Stream*, int> begin_capture{"cuStreamBeginCapture_v2"};
constexpr NvidiaCall<Stream*, Graph**> end_capture{"cuStreamEndCapture"};
constexpr NvidiaCall<ReadyGraph**, Graph*, std::uint64_t> instantiate{"cuGraphInstantiateWithFlags"};
constexpr NvidiaCall<ReadyGraph*, Stream*> launch{"cuGraphLaunch"};
constexpr NvidiaCall<Graph*> destroy_graph{"cuGraphDestroy"};
constexpr NvidiaCall<ReadyGraph*> destroy_ready_graph{"cuGraphExecDestroy"};

}  // namespace ddpdoctor::cuda
