// The part of NCCL's interface that we use.
#pragma once

#include <limits>

#include "devices/cuda_calls.h"

namespace ddpdoctor::nccl {

struct Comm;
struct Window;

using Result = int;
using UniqueId = std::array<char, 128>;

constexpr Result success = 0;
constexpr Result invalid_usage = 5;
constexpr Result remote_error = 6;
constexpr Result in_progress = 7;
constexpr int symmetric_window = 1;

// NOLINTBEGIN(performance-enum-size): NCCL takes ints
enum class Type : int { int8, uint8, int32, uint32, int64, uint64, float16, float32, float64, bfloat16 };
enum class Op : int { sum, prod, max, min, avg };
// NOLINTEND(performance-enum-size)

// As NCCL 2.14 had it. Later versions read its size, and take their defaults for the rest.
struct Config {
  std::size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21400;
  int blocking = 0;
  // It fills the padding, which NCCL would copy into its next field. This value means that the field is not set.
  int unset = std::numeric_limits<int>::min();
};

constexpr Symbol<const char*(Result)> error_text{"ncclGetErrorString"};
constexpr NvidiaCall<int*> version{"ncclGetVersion"};
constexpr NvidiaCall<UniqueId*> new_id{"ncclGetUniqueId"};
constexpr NvidiaCall<Comm**, int, UniqueId, int> blocking_init{"ncclCommInitRank"};
constexpr NvidiaCall<Comm**, int, UniqueId, int, Config*> init{"ncclCommInitRankConfig"};
constexpr NvidiaCall<Comm*, Result*> state{"ncclCommGetAsyncError"};
constexpr NvidiaCall<Comm*> abort{"ncclCommAbort"};
constexpr NvidiaCall<> begin_group{"ncclGroupStart"};
constexpr NvidiaCall<> end_group{"ncclGroupEnd"};
constexpr NvidiaCall<const void*, void*, std::size_t, Type, Op, Comm*, cuda::Stream*> allreduce{"ncclAllReduce"};
constexpr NvidiaCall<const void*, void*, std::size_t, Type, int, Comm*, cuda::Stream*> broadcast{"ncclBroadcast"};
constexpr NvidiaCall<const void*, void*, std::size_t, Type, Op, int, Comm*, cuda::Stream*> reduce{"ncclReduce"};
constexpr NvidiaCall<const void*, void*, std::size_t, Type, Comm*, cuda::Stream*> allgather{"ncclAllGather"};
constexpr NvidiaCall<const void*, void*, std::size_t, Type, Op, Comm*, cuda::Stream*> reduce_scatter{
    "ncclReduceScatter"};
constexpr NvidiaCall<const void*, std::size_t, Type, int, Comm*, cuda::Stream*> send{"ncclSend"};
constexpr NvidiaCall<void*, std::size_t, Type, int, Comm*, cuda::Stream*> receive{"ncclRecv"};
constexpr NvidiaCall<void**, std::size_t> allocate{"ncclMemAlloc"};
constexpr NvidiaCall<void*> release{"ncclMemFree"};
constexpr NvidiaCall<Comm*, void*, std::size_t, void**> register_memory{"ncclCommRegister"};
constexpr NvidiaCall<Comm*, void*> deregister_memory{"ncclCommDeregister"};
constexpr NvidiaCall<Comm*, void*, std::size_t, Window**, int> register_window{"ncclCommWindowRegister"};
constexpr NvidiaCall<Comm*, Window*> deregister_window{"ncclCommWindowDeregister"};

}  // namespace ddpdoctor::nccl
