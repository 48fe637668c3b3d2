"""Both engines of training, and the support matrix in the job's own PyTorch."""

import os

import pytest
from rig import sharing_a_gpu


def assert_converged(run, engine, compute_device):
    assert (run["engine"], run["compute_device"], run["backend"]) == (engine, compute_device, "nccl")
    assert run["replicas_identical"] and run["gradient_error"] < run["gradient_tolerance"]
    assert run["accuracy"] > 0.9


@pytest.mark.deadline(180)
def test_pytorch_is_the_default_and_trains_at_its_own_speed(rig, machine):
    machine.require_pytorch()
    report = rig.doctor("train", "--python", machine.python, "--threads=1", ranks=sharing_a_gpu(1), timeout=120)
    report.assert_sound("train")
    assert_converged(report["train"], "torch", "cuda")
    # So small a model waits for Python, and the doctor's audit of every step adds to that.
    reference = rig.pytorch("train", ranks=sharing_a_gpu(1))
    rig.assert_plausible("Images a second", report["train"]["images_per_second"], reference, 0.25, 3)


@pytest.mark.deadline(180)
def test_both_engines_converge_alike_on_two_ranks(rig, machine):
    machine.require_pytorch()
    report = rig.doctor("train", "--engine=both", "--python", machine.python, ranks=sharing_a_gpu(2), timeout=120)
    report.assert_sound("train", warnings=["gpu-assignment"])
    native, torch = report["train"]["runs"]
    assert_converged(native, "native", "cpu")
    assert_converged(torch, "torch", "cuda")
    assert torch["loss_first"] == pytest.approx(native["loss_first"], rel=1e-3)


def cells(report):
    return {
        (block["backend"], block["device"], collective, kind): (block["supported"], block["source"])
        for block in report["support"]
        for collective in block["collectives"]
        for kind in block["types"]
    }


@pytest.mark.deadline(180)
def test_pytorchs_matrix_agrees_with_the_doctors_own(rig, machine):
    pytorch = machine.require_pytorch()
    report = rig.doctor("check", "--python", machine.python)
    report.assert_sound("nccl", "support")
    (node,) = report["nodes"]
    assert node["pytorch"] == pytorch["version"]
    assert not machine.nccl or os.path.samefile(node["nccl_library"]["path"], machine.nccl)
    measured, own = cells(report), cells(rig.doctor("check"))
    for backend in ("nccl", "gloo"):
        assert measured[backend, "cuda", "allreduce", "float"] == (True, "pytorch")
    # None is what was not tested, such as a send on a single GPU.
    assert {cell: works for cell, (works, _) in measured.items() if {works, own[cell][0]} == {True, False}} == {}


@pytest.mark.deadline(180)
def test_the_native_engine_converges_on_every_gpu(rig, machine):
    report = rig.doctor("train", "--engine=native", "--threads=1")
    report.assert_sound("train")
    assert_converged(report["train"], "native", "cpu")
    assert len(report["train"]["ranks"]) == machine.gpus
