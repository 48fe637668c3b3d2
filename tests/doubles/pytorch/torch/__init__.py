"""With its folder on PYTHONPATH, makes a PyTorch for CPUs pass for one with CUDA, on the doubles of NVIDIA's libraries.

Tensors stay on the CPU, and Gloo carries NCCL's values. Uploads, products and large allreduces go to the doubles
instead, for their time alone, which is what they take the doctor. CUBLAS_DOUBLE is for the doctor only.
"""

import ctypes
import functools
import os
import sys
import time
import types
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from pathlib import Path

sys.path.remove(str(Path(__file__).parents[1]))
del sys.modules["torch"]

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

os.environ.pop("CUBLAS_DOUBLE", None)
cuda, nccl, cublas = (ctypes.CDLL(name) for name in ("libcuda.so.1", "libnccl.so.2", "libcublas.so.12"))
state = types.SimpleNamespace(has_device=False, communicator=None)
NCCL_FLOAT, NCCL_SUM = 7, 0


class UniqueId(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_ubyte * 128)]


def made(kind, function, *arguments):
    value = kind()
    assert function(byref(value), *arguments) == 0, function.__name__
    return value


@functools.cache
def stream():
    assert cuda.cuInit(0) == 0
    cuda.cuCtxSetCurrent(made(c_void_p, cuda.cuDevicePrimaryCtxRetain, 0))
    return made(c_void_p, cuda.cuStreamCreate, 0)


def wait():
    deadline = time.monotonic() + 60
    while cuda.cuStreamQuery(stream()) != 0:
        assert time.monotonic() < deadline


@functools.cache
def scratch(size, number=0):
    stream()
    return made(c_void_p, cuda.cuMemAlloc_v2, c_size_t(size))


def properties(gpu):
    stream()
    name = ctypes.create_string_buffer(128)
    cuda.cuDeviceGetName(name, 128, gpu)
    memory, uuid = (
        made(c_size_t, cuda.cuDeviceTotalMem_v2, gpu),
        made(ctypes.c_ubyte * 16, cuda.cuDeviceGetUuid_v2, gpu),
    )
    return types.SimpleNamespace(name=name.value.decode(), total_memory=memory.value, uuid=bytes(uuid).hex())


class Event:
    def __init__(self, enable_timing):
        self.time = None

    def record(self):
        self.time = time.monotonic()

    def synchronize(self):
        assert self.time is not None

    def elapsed_time(self, end):
        return 1000 * (end.time - self.time)


def around(owner, name):
    """The decorated function takes the place of owner.name, and gets the real one first."""

    def replace(function):
        real = getattr(owner, name)
        setattr(owner, name, lambda *arguments, **options: function(real, *arguments, **options))
        return function

    return replace


def is_gpu(value):
    return isinstance(value, (str, torch.device)) and str(value).startswith("cuda")


def on_cpu(real, *arguments, pin_memory=False, **options):
    if is_gpu(options.get("device")):
        options["device"] = "cpu"
        if isinstance(arguments[0], int) and arguments[0] > 1 << 30 and arguments[0] > properties(0).total_memory:
            raise torch.OutOfMemoryError("CUDA out of memory.")
    return real(*("cpu" if is_gpu(each) else each for each in arguments), **options)


for factory in ("empty", "zeros", "ones", "full", "randint"):
    around(torch, factory)(on_cpu)
around(torch.Tensor, "to")(on_cpu)


@around(torch.Tensor, "copy_")
def upload(real, target, source, non_blocking=False):
    if non_blocking:
        size = c_size_t(target.nbytes)
        on_gpu = scratch(size.value)
        pinned = made(c_void_p, cuda.cuMemHostAlloc, size, 0)
        assert cuda.cuMemcpyHtoDAsync_v2(on_gpu, pinned, size, stream()) == 0
        wait()
    return target if non_blocking else real(target, source)


@around(torch, "mm")
def multiply(real, a, b):
    side, (x, y, z) = len(a), (scratch(4 * a.numel(), number) for number in range(3))
    handle = made(c_void_p, cublas.cublasCreate_v2)
    cublas.cublasSetStream_v2(handle, stream())
    one, zero = byref(c_float(1)), byref(c_float(0))
    assert cublas.cublasSgemm_v2(handle, 0, 0, side, side, side, one, x, side, y, side, zero, z, side) == 0
    wait()


@around(dist, "init_process_group")
def join(real, backend, rank, world_size, timeout, store=None, init_method=None):
    store = store or next(dist.rendezvous(init_method, rank, world_size, timeout=timeout))[0]
    real("gloo", store=store, rank=rank, world_size=world_size, timeout=timeout)
    if backend != "nccl":
        return
    stream()
    if rank == 0:
        store.set("nccl", bytes(made(UniqueId, nccl.ncclGetUniqueId)))
    state.communicator = c_void_p()
    if nccl.ncclCommInitRank(byref(state.communicator), world_size, UniqueId.from_buffer_copy(store.get("nccl")), rank):
        ctypes.CDLL(None).fflush(None)
        raise dist.DistBackendError("NCCL error: invalid usage")


@around(dist, "all_reduce")
def all_reduce(real, values):
    if state.communicator is None or values.nbytes <= 1 << 20:
        return real(values)
    on_gpu, count = scratch(values.nbytes), c_size_t(values.numel())
    nccl.ncclAllReduce(on_gpu, on_gpu, count, NCCL_FLOAT, NCCL_SUM, state.communicator, stream())
    for _ in range(3):  # a launch may reach the stream only after it has been asked about
        made(c_int, lambda result: nccl.ncclCommGetAsyncError(state.communicator, result))
    return wait()


@around(dist, "send")
@around(dist, "recv")
def send_or_receive(real, *arguments):
    if state.has_device and state.communicator is None:
        raise RuntimeError("Gloo can't send from a GPU")
    return real(*arguments)


@around(torch.nn.parallel.DistributedDataParallel, "__init__")
def replicate(real, self, module, device_ids):
    real(self, module)


torch.version.cuda = "12.8"
dist.is_nccl_available = lambda: True
torch.cuda.nccl = types.SimpleNamespace(version=lambda: made(c_int, nccl.ncclGetVersion).value)
torch.cuda.is_available = lambda: cuda.cuInit(0) == 0
torch.cuda.device_count = lambda: made(c_int, cuda.cuDeviceGetCount).value if cuda.cuInit(0) == 0 else 0
torch.cuda.get_device_properties = properties
torch.cuda.set_device = lambda device: setattr(state, "has_device", True)
torch.cuda.synchronize = wait
torch.cuda.is_current_stream_capturing = lambda: False
torch.cuda.Event = Event
