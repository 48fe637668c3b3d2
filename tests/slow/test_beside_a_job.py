"""A health check runs at any hour, and so does a job's start."""

import time
from pathlib import Path

import pytest
from doctor import Doctor

JOB = Path(__file__).parents[1] / "e2e/allreduce_job.py"


@pytest.mark.parametrize("head_start", [-4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 2, 3, 4])
def test_torchrun_finishes_whenever_it_starts_beside_a_lone_smoke_test(lab, torch_python, head_start):
    (host,) = lab.cluster(1)
    starts = [
        lambda: Doctor(host, command="smoke"),
        lambda: host.start(
            torch_python, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-port=29500", JOB
        ),
    ]
    order = 1 if head_start >= 0 else -1
    first = starts[::order][0]()
    time.sleep(abs(head_start))
    doctor, job = [first, starts[::order][1]()][::order]
    assert job.wait() == 0, job.err
    assert not doctor.report().found("error")
