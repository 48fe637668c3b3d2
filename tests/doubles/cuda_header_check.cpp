// It compiles only if our declarations of the CUDA driver and NCCL are those of NVIDIA's headers.
#include <cuda.h>
#include <nccl.h>

#include "devices/nccl_calls.h"
#include "facts/gpu/gpu.h"
#include "tests/doubles/header_check.h"

namespace ddpdoctor {

SAME_TYPE(cuda::Context*, CUcontext);
SAME_TYPE(cuda::Stream*, CUstream);
SAME_TYPE(cuda::Event*, CUevent);
SAME_TYPE(cuda::Graph*, CUgraph);
SAME_TYPE(cuda::ReadyGraph*, CUgraphExec);
SAME_TYPE(nccl::Comm*, ncclComm_t);
SAME_TYPE(nccl::Window*, ncclWindow_t);
SAME_TYPE(nccl::Type, ncclDataType_t);
SAME_TYPE(nccl::Op, ncclRedOp_t);
SAME_TYPE(nccl::Config, ncclConfig_t);

SAME_CALL(cuda::init, cuInit);
SAME_CALL(cuda::version, cuDriverGetVersion);
SAME_CALL(cuda::error_name, cuGetErrorName);
SAME_CALL(cuda::count, cuDeviceGetCount);
SAME_CALL(cuda::device, cuDeviceGet);
SAME_CALL(cuda::name, cuDeviceGetName);
SAME_CALL(cuda::bus_id, cuDeviceGetPCIBusId);
SAME_CALL(cuda::total_memory, cuDeviceTotalMem);
SAME_CALL(cuda::attribute, cuDeviceGetAttribute);
SAME_CALL(cuda::can_access, cuDeviceCanAccessPeer);
SAME_CALL(cuda::retain, cuDevicePrimaryCtxRetain);
SAME_CALL(cuda::set_current, cuCtxSetCurrent);
SAME_CALL(cuda::enable_peer, cuCtxEnablePeerAccess);
SAME_CALL(cuda::disable_peer, cuCtxDisablePeerAccess);
SAME_CALL(cuda::create_stream, cuStreamCreate);
SAME_CALL(cuda::query, cuStreamQuery);
SAME_CALL(cuda::memory_info, cuMemGetInfo);
SAME_CALL(cuda::allocate, cuMemAlloc);
SAME_CALL(cuda::release, cuMemFree);
SAME_CALL(cuda::pin, cuMemHostAlloc);
SAME_CALL(cuda::unpin, cuMemFreeHost);
SAME_CALL(cuda::upload, cuMemcpyHtoDAsync);
SAME_CALL(cuda::download, cuMemcpyDtoHAsync);
SAME_CALL(cuda::copy, cuMemcpyDtoDAsync);
SAME_CALL(cuda::copy_peer, cuMemcpyPeerAsync);
SAME_CALL(cuda::instance_uuid, cuDeviceGetUuid_v2);
SAME_CALL(cuda::create_event, cuEventCreate);
SAME_CALL(cuda::record_event, cuEventRecord);
SAME_CALL(cuda::begin_capture, cuStreamBeginCapture);
SAME_CALL(cuda::end_capture, cuStreamEndCapture);
SAME_CALL(cuda::instantiate, cuGraphInstantiateWithFlags);
SAME_CALL(cuda::launch, cuGraphLaunch);
SAME_CALL(cuda::destroy_graph, cuGraphDestroy);
SAME_CALL(cuda::destroy_ready_graph, cuGraphExecDestroy);
// CUDA 13's header gives these a version that older drivers lack, with the same arguments.
static_assert(is_called_alike(cuda::uuid, "cuDeviceGetUuid", static_cast<decltype(&cuDeviceGetUuid)>(nullptr)));
static_assert(is_called_alike(cuda::elapsed, "cuEventElapsedTime",
                              static_cast<decltype(&cuEventElapsedTime)>(nullptr)));

static_assert(is_equal(cuda::success, CUDA_SUCCESS));
static_assert(is_equal(cuda::not_ready, CUDA_ERROR_NOT_READY));
static_assert(is_equal(cuda::exclusive_process_mode, CU_COMPUTEMODE_EXCLUSIVE_PROCESS));
static_assert(is_equal(cuda::non_blocking_stream, CU_STREAM_NON_BLOCKING));
static_assert(is_equal(cuda::portable_memory, CU_MEMHOSTALLOC_PORTABLE));
static_assert(is_equal(cuda::plain_event, CU_EVENT_DEFAULT));
static_assert(is_equal(cuda::capture_this_thread, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
static_assert(is_equal(cuda::Attribute::clock_rate, CU_DEVICE_ATTRIBUTE_CLOCK_RATE));
static_assert(is_equal(cuda::Attribute::multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(is_equal(cuda::Attribute::is_integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED));
static_assert(is_equal(cuda::Attribute::compute_mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE));
static_assert(is_equal(cuda::Attribute::cache_size, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
static_assert(is_equal(cuda::Attribute::generation, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(is_equal(cuda::Attribute::uses_host_page_tables,
                       CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES));
static_assert(cuda_code::out_of_memory == CUDA_ERROR_OUT_OF_MEMORY &&
              cuda_code::stub_library == CUDA_ERROR_STUB_LIBRARY &&
              cuda_code::device_unavailable == CUDA_ERROR_DEVICE_UNAVAILABLE &&
              cuda_code::no_device == CUDA_ERROR_NO_DEVICE && cuda_code::invalid_device == CUDA_ERROR_INVALID_DEVICE &&
              cuda_code::uncorrectable_ecc == CUDA_ERROR_ECC_UNCORRECTABLE &&
              cuda_code::uncorrectable_nvlink == CUDA_ERROR_NVLINK_UNCORRECTABLE &&
              cuda_code::system_not_ready == CUDA_ERROR_SYSTEM_NOT_READY &&
              cuda_code::driver_mismatch == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH &&
              cuda_code::compat_not_supported == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);

SAME_CALL(nccl::version, ncclGetVersion);
SAME_CALL(nccl::new_id, ncclGetUniqueId);
SAME_CALL(nccl::blocking_init, ncclCommInitRank);
SAME_CALL(nccl::init, ncclCommInitRankConfig);
SAME_CALL(nccl::state, ncclCommGetAsyncError);
SAME_CALL(nccl::abort, ncclCommAbort);
SAME_CALL(nccl::begin_group, ncclGroupStart);
SAME_CALL(nccl::end_group, ncclGroupEnd);
SAME_CALL(nccl::allreduce, ncclAllReduce);
SAME_CALL(nccl::broadcast, ncclBroadcast);
SAME_CALL(nccl::reduce, ncclReduce);
SAME_CALL(nccl::allgather, ncclAllGather);
SAME_CALL(nccl::reduce_scatter, ncclReduceScatter);
SAME_CALL(nccl::send, ncclSend);
SAME_CALL(nccl::receive, ncclRecv);
SAME_CALL(nccl::allocate, ncclMemAlloc);
SAME_CALL(nccl::release, ncclMemFree);
SAME_CALL(nccl::register_memory, ncclCommRegister);
SAME_CALL(nccl::deregister_memory, ncclCommDeregister);
SAME_CALL(nccl::register_window, ncclCommWindowRegister);
SAME_CALL(nccl::deregister_window, ncclCommWindowDeregister);
SAME_CALL(nccl::error_text, ncclGetErrorString);

static_assert(is_equal(nccl::success, ncclSuccess));
static_assert(is_equal(nccl::invalid_usage, ncclInvalidUsage));
static_assert(is_equal(nccl::remote_error, ncclRemoteError));
static_assert(is_equal(nccl::in_progress, ncclInProgress));
static_assert(is_equal(nccl::symmetric_window, NCCL_WIN_COLL_SYMMETRIC));
static_assert(is_equal(nccl::Type::int8, ncclInt8));
static_assert(is_equal(nccl::Type::uint8, ncclUint8));
static_assert(is_equal(nccl::Type::int32, ncclInt32));
static_assert(is_equal(nccl::Type::uint32, ncclUint32));
static_assert(is_equal(nccl::Type::int64, ncclInt64));
static_assert(is_equal(nccl::Type::uint64, ncclUint64));
static_assert(is_equal(nccl::Type::float16, ncclFloat16));
static_assert(is_equal(nccl::Type::float32, ncclFloat32));
static_assert(is_equal(nccl::Type::float64, ncclFloat64));
static_assert(is_equal(nccl::Type::bfloat16, ncclBfloat16));
static_assert(is_equal(nccl::Op::sum, ncclSum));
static_assert(is_equal(nccl::Op::prod, ncclProd));
static_assert(is_equal(nccl::Op::max, ncclMax));
static_assert(is_equal(nccl::Op::min, ncclMin));
static_assert(is_equal(nccl::Op::avg, ncclAvg));

constexpr ncclConfig_t fresh_config = NCCL_CONFIG_INITIALIZER;
static_assert(nccl::Config().magic == fresh_config.magic && nccl::Config().version == NCCL_VERSION(2, 14, 0) &&
              nccl::Config().unset == fresh_config.cgaClusterSize);
SAME_PLACE(nccl::Config, size, ncclConfig_t, size);
SAME_PLACE(nccl::Config, magic, ncclConfig_t, magic);
SAME_PLACE(nccl::Config, version, ncclConfig_t, version);
SAME_PLACE(nccl::Config, blocking, ncclConfig_t, blocking);
SAME_PLACE(nccl::Config, unset, ncclConfig_t, cgaClusterSize);

}  // namespace ddpdoctor
