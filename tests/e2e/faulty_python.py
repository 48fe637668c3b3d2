"""Runs `-c SCRIPT ARGUMENT...` like Python itself, with the fault that TORCH_FAULT names in the real PyTorch."""

import ctypes
import os
import sys
import time

import torch
import torch.distributed as dist

FAULT = os.environ["TORCH_FAULT"]
DUE = 20
calls = 0
last = None


def spoiling_hook(_, bucket):
    global calls, last
    calls += 1
    own = bucket.buffer().div_(dist.get_world_size()).clone()
    if calls == DUE and FAULT == "exception":
        raise ValueError("a broken \x1b[31m install")
    if calls == DUE and FAULT == "crash":
        ctypes.string_at(0)
    if calls == DUE and FAULT == "killed":
        os.kill(os.getpid(), 9)
    if calls == DUE and FAULT == "hang":
        time.sleep(100)
    dist.all_reduce(bucket.buffer())
    result = bucket.buffer()
    if calls == DUE:
        result.copy_({"dropped": own, "stale": last, "corrupted": result.roll(1)}.get(FAULT, result))
    last = result.clone()
    future = torch.futures.Future()
    future.set_result(result)
    return future


class FaultyDdp(torch.nn.parallel.DistributedDataParallel):
    def __init__(self, *arguments, **options):
        weights = [each.detach().clone() for each in arguments[0].parameters()]
        super().__init__(*arguments, **options)
        self.register_comm_hook(None, spoiling_hook)
        if FAULT == "no-broadcast":
            for parameter, own in zip(self.parameters(), weights, strict=True):
                parameter.data.copy_(own)


if FAULT == "miscomputes":
    real_loss = torch.nn.functional.cross_entropy
    torch.nn.functional.cross_entropy = lambda logits, labels: real_loss(logits * 1.5, labels)
else:
    torch.nn.parallel.DistributedDataParallel = FaultyDdp
script = sys.argv[2]
del sys.argv[1:3]
exec(script, {"__name__": "__main__"})
