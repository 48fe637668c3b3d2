"""NCCL and Gloo on CUDA tensors. Ranks that share a GPU talk over sockets, and take turns on it."""

import re

import pytest
from rig import sharing_a_gpu

SHARED = ["gpu-assignment"]  # the warning that two ranks share a GPU
EVERYTHING = ["all", "-d", "all", "-o", "all", "-b", "9K", "-e", "9K", "-n", 2, "--device=cuda"]


def assert_no_wrong_value(report):
    rows = [row for row in report["bench"]["rows"] if row["collective"] != "barrier"]
    assert {row[half]["wrong"] for row in rows for half in ("in_place", "out_of_place")} == {0}


def test_two_ranks_share_a_gpu_over_sockets(rig):
    """A check starts NCCL without blocking, and a sweep with."""
    report = rig.doctor("check", ranks=sharing_a_gpu(2))
    report.assert_sound("nccl", "support", warnings=SHARED)
    assert report["nccl_transports"] == ["sockets"]
    assert set(re.findall(r" via (\w+/\w+)", rig.nccl_logs())) == {"NET/Socket"}


@pytest.mark.deadline(150)
def test_an_allreduce_is_as_fast_as_pytorchs(rig, machine):
    size = 8 << 20
    report = rig.doctor("bench", "-b", size, "-e", size, "-n", 5, ranks=sharing_a_gpu(2))
    report.assert_sound("bench", warnings=SHARED)
    assert_no_wrong_value(report)
    machine.require_pytorch()
    (row,) = report["bench"]["rows"]
    reference = rig.pytorch("allreduce", size, ranks=sharing_a_gpu(2))
    rig.assert_plausible("Bus bandwidth in GB/s", row["in_place"]["busbw"], reference, 0.33, 3)


def test_two_ranks_of_one_host_may_not_share_a_gpu(rig):
    report = rig.doctor("check", ranks=sharing_a_gpu(2, distinct_hosts=False))
    assert report.codes("error") == ["gpu-assignment"], report.text


def test_a_large_allreduce_on_every_gpu(rig, machine):
    report = rig.doctor("bench", "-b", "64M", "-e", "64M", "-n", 2)
    report.assert_sound("bench")
    assert (report["bench"]["backend"], report["bench"]["ranks"]) == ("nccl", machine.gpus)
    assert_no_wrong_value(report)


@pytest.mark.parametrize("flags", ["-G 2", "-R 1", "-R 2"])
def test_graphs_and_registered_buffers(rig, flags):
    report = rig.doctor("bench", "-b", "4K", "-e", "8M", "-f", 2048, "-n", 3, *flags.split(), ranks=sharing_a_gpu(2))
    report.assert_sound("bench", warnings=SHARED)
    assert_no_wrong_value(report)


@pytest.mark.deadline(240)
@pytest.mark.parametrize(("backend", "ranks"), [("nccl", 2), ("gloo", 2), ("nccl", 1), ("nccl", 3)])
def test_every_collective_type_and_operation(rig, backend, ranks):
    report = rig.doctor("bench", *EVERYTHING, "--backend", backend, ranks=sharing_a_gpu(ranks))
    report.assert_sound("bench", warnings=SHARED * (ranks > 1))
    bench = report["bench"]
    assert (bench["backend"], bench["device"], len(bench["rows"])) == (backend, "cuda", 211)
    assert_no_wrong_value(report)
