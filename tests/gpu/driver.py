"""Uses the CUDA driver directly: `count` its GPUs, or `hold SHARE` of the first one's memory until it is killed."""

import json
import signal
import sys
from ctypes import CDLL, byref, c_int, c_size_t, c_void_p

INTEGRATED = 18  # an attribute of a device
PIECE = 64 << 20


def call(name, *arguments):
    if error := getattr(cuda, name)(*arguments):
        sys.exit(f"the CUDA driver's {name} gives error {error}")


def count():
    gpus = c_int()
    call("cuDeviceGetCount", byref(gpus))
    print("\nanswer", json.dumps(gpus.value))


def hold(share):
    context, address, free, total, is_integrated = c_void_p(), c_void_p(), c_size_t(), c_size_t(), c_int()
    cuda.cuDeviceGetAttribute(byref(is_integrated), INTEGRATED, 0)
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemGetInfo_v2", byref(free), byref(total))
    if is_integrated.value or total.value - free.value > 2 << 30:
        print("declined: the GPU's memory is the host's, or another job uses it, so the kit doesn't fill it")
        return
    left = max(int(total.value * (1 - float(share))), 2 * PIECE)
    for _ in range((free.value - left) // PIECE):
        if cuda.cuMemAlloc_v2(byref(address), c_size_t(PIECE)) != 0:
            break
    print("holding", flush=True)
    signal.pause()


if __name__ == "__main__":
    try:
        cuda = CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(str(error))
    call("cuInit", 0)
    {"count": count, "hold": hold}[sys.argv[1]](*sys.argv[2:])
