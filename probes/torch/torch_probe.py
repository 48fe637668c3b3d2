"""Says what this interpreter's PyTorch was built with, and tries each collective and type on ranks of its own.

Arguments: the seconds that one back end may take, the back ends, and the GPUs (none for CPU tensors). It prints a
TorchView of facts/torch/support.h after each step. The ranks use only loopback and a store in memory. It must run on
every Python and PyTorch that people train with.
"""

from __future__ import annotations

import ctypes
import datetime
import json
import os
import select
import signal
import sys
import time
from typing import Any

TYPES = ["int8", "uint8", "int32", "uint32", "int64", "uint64", "half", "bfloat16", "float32", "float64"]
# A send from a GPU can take Gloo's process down, so it comes last.
COLLECTIVES = ["allreduce", "broadcast", "reduce", "allgather", "reduce_scatter", "alltoall", "gather", "scatter"]
CELLS = [("barrier", "float32")] + [(each, kind) for each in [*COLLECTIVES, "sendrecv"] for kind in TYPES]
PR_SET_PDEATHSIG = 1


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return (lines[0] if lines else type(error).__name__)[:200]


def nccl_path() -> str:
    with open("/proc/self/maps", errors="replace") as maps:
        for line in maps:
            path = line.split(None, 5)[-1].strip()
            name = os.path.basename(path)
            if name.startswith("libnccl.") or (name.startswith("libnccl-") and ".so.2" in name):
                return path
    folders = [os.path.join(each, "nvidia/nccl/lib") for each in sys.path] + [os.path.join(sys.prefix, "lib")]
    paths = [os.path.join(folder, "libnccl.so.2") for folder in folders]
    return next((path for path in paths if os.path.exists(path)), "")


def describe(torch: Any) -> dict[str, Any]:
    """Nothing here starts CUDA, which would not survive the forks that follow."""
    dist = torch.distributed
    names = ["gloo", "nccl", "mpi", "ucc", "xccl"] if dist.is_available() else []
    backends = [name for name in names if getattr(dist, f"is_{name}_available", bool)()]
    cuda = [int(part) for part in (torch.version.cuda or "0.0").split(".")[:2]]
    nccl = torch.cuda.nccl.version() if "nccl" in backends else 0
    if isinstance(nccl, tuple):
        nccl = nccl[0] * (1000 if nccl[:2] <= (2, 8) else 10000) + nccl[1] * 100 + nccl[2]
    return {
        "version": str(torch.__version__),
        "backends": backends,
        "cuda_version": cuda[0] * 1000 + cuda[1] * 10,
        "nccl_version": nccl,
        "nccl_path": nccl_path(),
        "tables": [],
    }


def run_cell(torch: Any, collective: str, dtype: Any, device: str) -> bool:
    """Whether the values are right. Rank r has 10 * r + part + 1 in each of its parts, and rank 0 is the root."""
    dist = torch.distributed
    rank, ranks = dist.get_rank(), range(dist.get_world_size())

    def filled(*values: int) -> Any:
        return torch.tensor([value for value in values for _ in range(4)]).to(dtype).to(device)

    own = [filled(10 * rank + part + 1) for part in ranks]
    results, expected = [filled(0)], [1]
    if collective == "barrier":
        dist.barrier(**({"device_ids": [int(device[5:])]} if dist.get_backend() == "nccl" else {}))
        return True
    if collective == "allreduce":
        dist.all_reduce(own[0])
        results, expected = own[:1], [sum(10 * each + 1 for each in ranks)]
    elif collective == "broadcast":
        dist.broadcast(own[0], 0)
        results = own[:1]
    elif collective == "reduce":
        dist.reduce(own[0], 0)
        results, expected = own[: rank == 0], [sum(10 * each + 1 for each in ranks)]
    elif collective in ("allgather", "gather"):
        results, expected = [filled(0) for _ in ranks], [10 * each + 1 for each in ranks]
        if collective == "allgather":
            dist.all_gather(results, own[0])
        else:
            results = results if rank == 0 else []
            dist.gather(own[0], results or None, 0)
    elif collective == "reduce_scatter":
        dist.reduce_scatter(results[0], own)
        expected = [sum(10 * each + rank + 1 for each in ranks)]
    elif collective == "alltoall":
        whole = filled(*[0 for _ in ranks])
        dist.all_to_all_single(whole, filled(*[10 * rank + part + 1 for part in ranks]))
        results, expected = list(whole.chunk(len(ranks))), [10 * each + rank + 1 for each in ranks]
    elif collective == "scatter":
        dist.scatter(results[0], own if rank == 0 else None, 0)
        expected = [rank + 1]
    elif rank == 0:
        dist.send(own[0], 1)
        results = []
    else:
        dist.recv(results[0], 0)
    return all(result.cpu().tolist() == [expected[i]] * 4 for i, result in enumerate(results))


def run_rank(torch: Any, backend: str, devices: list[str], rank: int, store: str, limit: float, pipe: int) -> None:
    """Writes a line for each cell in turn: null, or its fault and the reason."""
    device, size = devices[rank], len(devices)
    if device != "cpu":
        torch.cuda.set_device(device)
    dist = torch.distributed
    timeout = datetime.timedelta(seconds=limit)
    dist.init_process_group(backend, store=dist.FileStore(store, size), rank=rank, world_size=size, timeout=timeout)
    unknown_types: dict[str, list[str]] = {}
    for collective, kind in CELLS:
        gap = None
        try:
            if not hasattr(torch, kind):
                gap = ["refused", "this PyTorch has no such type"]
            elif kind in unknown_types:
                gap = unknown_types[kind]
            elif collective == "sendrecv" and size == 1:
                gap = ["untested", "it needs a second GPU"]
            elif not run_cell(torch, collective, getattr(torch, kind), device):
                gap = ["wrong", "PyTorch gave wrong values"]
        except Exception as error:
            gap = ["refused", first_line(error)]
            # Elsewhere PyTorch refuses a type only inside an NCCL group, which it leaves open for all later calls.
            if (backend, collective) == ("nccl", "allreduce"):
                unknown_types[kind] = gap
        os.write(pipe, json.dumps(gap).encode() + b"\n")
    time.sleep(limit)  # the other rank may still be reading


def start_rank(torch: Any, backend: str, devices: list[str], rank: int, store: str, limit: float) -> tuple[int, int]:
    reader, writer = os.pipe()
    pid = os.fork()
    if pid != 0:
        os.close(writer)
        return pid, reader
    try:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        run_rank(torch, backend, devices, rank, store, limit, writer)
    except Exception as error:
        os.write(writer, (json.dumps(["refused", first_line(error)]).encode() + b"\n") * len(CELLS))
    finally:
        os._exit(0)


def read_cells(reader: int, deadline: float) -> list[Any]:
    text = b""
    ending = ["untested", "PyTorch did not get this far in time"]
    while text.count(b"\n") < len(CELLS) and select.select([reader], [], [], max(deadline - time.monotonic(), 0))[0]:
        more = os.read(reader, 1 << 16)
        text += more
        if not more:
            ending = ["refused", "the process dies"]
            break
    cells = [json.loads(line) for line in text.split(b"\n")[:-1]]
    # The types of one collective share its fate, and the later collectives were never reached.
    last = CELLS[min(len(cells), len(CELLS) - 1)][0]
    unreached = ["untested", f"PyTorch stopped at {last}"]
    return cells + [ending if collective == last else unreached for collective, _ in CELLS[len(cells) :]]


def measure(torch: Any, backend: str, devices: list[str], limit: float) -> dict[str, Any]:
    store = f"/proc/self/fd/{ctypes.CDLL(None).memfd_create(b'store', 0)}"
    deadline = time.monotonic() + limit * 0.9
    ranks = [start_rank(torch, backend, devices, rank, store, limit) for rank in range(len(devices))]
    seen = [read_cells(reader, deadline) for _, reader in ranks]
    for pid, _ in ranks:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    gaps = []
    for i, (collective, kind) in enumerate(CELLS):
        found = sorted((cells[i] for cells in seen if cells[i]), key=lambda gap: gap[0] == "untested")
        gaps += [{"collective": collective, "type": kind, "fault": fault, "reason": why} for fault, why in found[:1]]
    return {"backend": backend, "tensors": "cpu" if devices[0] == "cpu" else "cuda", "gaps": gaps}


def show(view: dict[str, Any]) -> None:
    print("\nddpdoctor-view " + json.dumps(view), flush=True)


def main(limit: float, backends: list[str], gpus: list[str]) -> None:
    for name in ("NCCL_COMM_ID", "NCCL_HOSTID", "GLOO_DEVICE_TRANSPORT", "TORCH_DISTRIBUTED_DEBUG"):
        os.environ.pop(name, None)
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="=lo", NCCL_SOCKET_FAMILY="AF_INET")
    os.environ.update(OMP_NUM_THREADS="1", NCCL_DEBUG_FILE="", NCCL_DEBUG="WARN", NCCL_RAS_ENABLE="0")
    try:
        import torch
        import torch.distributed

        view = describe(torch)
    except Exception as error:
        return show({"error": f"{type(error).__name__}: {first_line(error)}"})
    show(view)
    for backend in backends:
        if backend in view["backends"]:
            devices = [f"cuda:{gpu}" for gpu in gpus] or ["cpu", "cpu"]
            # NCCL refuses two ranks on one GPU.
            view["tables"].append(
                measure(torch, backend, sorted(set(devices)) if backend == "nccl" else devices, limit)
            )
            show(view)


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2].split(","), [gpu for gpu in sys.argv[3].split(",") if gpu])
    os._exit(0)  # unloading PyTorch takes longer than the test
