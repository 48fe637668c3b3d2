"""PyTorch's in-place allreduce on Gloo in a loop. Prints the microseconds that one takes, for each BYTES:ITERATIONS."""

import sys
import time

import torch
import torch.distributed as dist


def microseconds(size: int, iterations: int) -> float:
    values = torch.zeros(size // 4)
    for _ in range(iterations):
        dist.all_reduce(values)
    dist.barrier()
    start = time.perf_counter()
    for _ in range(iterations):
        dist.all_reduce(values)
    return (time.perf_counter() - start) / iterations * 1e6


torch.set_num_threads(1)  # as torchrun sets it
dist.init_process_group("gloo")
print(*(microseconds(*map(int, case.split(":"))) for case in sys.argv[1:]))
dist.barrier()
dist.destroy_process_group()
