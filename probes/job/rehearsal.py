"""Stands in for the job's script: it joins the group, checks an allreduce and leaves.

DDPDOCTOR_REHEARSAL holds the back end, the device, the deadline in seconds since 1970, and the URL. Each rank
notes its RehearsalStep of facts/job/rehearsal.h in a file beside this one, since lines of shared output can get lost.
It must run on every Python and PyTorch that people train with.
"""

import contextlib
import ctypes
import datetime
import os
import signal
import time

PR_SET_PDEATHSIG = 1


def say(step: str, world_size: int = 0) -> None:
    with open(f"{__file__}.{os.getpid()}", "a") as steps:
        steps.write(f"{step} {world_size}\n")


def main(backend: str, device: str, deadline: str, url: str) -> None:
    # A launcher's ranks have sessions of their own, and must end even if the doctor is killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.alarm(max(int(float(deadline) - time.time()), 0) + 5)
    say("importing")
    import torch
    import torch.distributed as dist

    # With too little time left, a wait says nothing about the network.
    if float(deadline) - time.time() < (30 if device == "cuda" else 8):
        say("late")
    say("joining")
    if device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
    rank, size = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    # Soon enough for PyTorch to say what it was waiting for.
    timeout = datetime.timedelta(seconds=max(float(deadline) - time.time() - 3, 2))
    meeting = {"init_method": url} if "RANK" in os.environ else {"store": dist.HashStore()}
    dist.init_process_group(backend, rank=rank, world_size=size, timeout=timeout, **meeting)

    say("reducing")
    values = torch.full((1 << 18,), float(rank % 16 + 1), device=device)
    dist.all_reduce(values)
    if not values.eq(sum(each % 16 + 1 for each in range(size))).all():
        raise RuntimeError("the allreduce gave wrong values")
    say("passed", size)
    # Only so that nobody leaves while another is still receiving.
    with contextlib.suppress(RuntimeError):
        dist.all_reduce(values[:1])
        values.cpu()
        dist.destroy_process_group()


if __name__ == "__main__":
    main(*os.environ["DDPDOCTOR_REHEARSAL"].split(" ", 3))
    os._exit(0)  # unloading PyTorch takes longer than the test
