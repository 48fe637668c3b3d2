"""The driver, the inventory, the job's libraries, copies, cuBLAS, masks, and GPUs that are full or hidden."""

import os
import shutil
from pathlib import Path

import pytest

FIRST_GPU = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
ONE_GPU = {"CUDA_VISIBLE_DEVICES": FIRST_GPU}


def test_check_uses_every_gpu(rig, machine):
    report = rig.doctor("check")
    report.assert_sound("gpu", "nccl", "support")
    (node,) = report["nodes"]
    assert len(node["gpus"]) == len(node["ranks"]) == machine.gpus
    assert node["nccl_library"]["asked"] and node["nccl"] == {"interface": "lo", "address": "127.0.0.1"}
    assert bool(report["nccl_transports"]) == (machine.gpus > 1)
    assert "NCCL INFO Bootstrap" in rig.nccl_logs()


def test_the_product_is_as_fast_as_pytorchs(rig, machine):
    report = rig.doctor("smoke", "--only", "compute", "--budget", 120)
    report.assert_sound("compute")
    gpus = [each for each in report["smoke"]["compute"] if each["device"] != "cpu"]
    assert len(gpus) == machine.gpus and len(report["smoke"]["good"]) == 1
    machine.require_pytorch()
    rig.assert_plausible("GFLOPS", gpus[0]["gflops"], rig.pytorch("product", gpus[0]["precision"]), 0.9, 1.1)


def test_the_host_copy_is_as_fast_as_pytorchs(rig, machine):
    machine.require_pytorch()
    report = rig.doctor("check", ranks=[ONE_GPU])
    ((copy,),) = report["facts"]["devices"]["copies"]
    assert copy["outcome"] == "passed", copy
    rig.assert_plausible("GB/s", copy["rate"] / 1e9, rig.pytorch("host_copy"), 0.5, 2)


def test_the_inventory_is_pytorchs(rig, machine):
    expected = machine.require_pytorch()["gpus"]
    if shutil.which("nvidia-smi"):  # NVML's view of a sound GPU, for the records
        rig.finish(rig.start("nvidia-smi", "sh", "-c", "nvidia-smi -q; nvidia-smi topo -m; ls -l /dev/nvidia*"))
    report = rig.doctor("check", "--device=cpu")
    found = report["nodes"][0]["gpus"]
    assert [(gpu["name"], gpu["memory"]) for gpu in found] == [(gpu["name"], gpu["memory"]) for gpu in expected]
    for gpu, other in zip(found, expected):  # noqa: B905 (Python 3.9)
        assert other["uuid"].replace("-", "") in gpu["uuid"].replace("-", "")
    cards = [card["bus_id"] for card in report["facts"]["roster"][0]["host"]["cuda"]["cards"]]
    assert not cards or {gpu["bus_id"].lower() for gpu in found} <= set(cards)  # a sandbox may hide the bus


def test_the_nccl_of_the_active_environment_is_found(rig, machine):
    pytorch = machine.require_pytorch()
    if not machine.nccl:
        pytest.skip("PyTorch has NCCL built in")
    # Where it is not in the environment, PyTorch found it as any program would.
    is_inside = Path(pytorch["prefix"]).resolve() in Path(machine.nccl).parents
    report = rig.doctor("check", ranks=[{"VIRTUAL_ENV": pytorch["prefix"], **ONE_GPU}], finds_nccl=True)
    report.assert_sound("nccl")
    library = report["nodes"][0]["nccl_library"]
    assert os.path.samefile(library["path"], machine.nccl)
    assert library["version"] == pytorch["nccl_version"]
    assert library["source"] == "environment" or not is_inside


@pytest.mark.parametrize("mask", ["{0},{0}", '"{0}"', "99,{0}"], ids=["repeated", "quoted", "absent"])
def test_a_bad_mask_is_repaired(rig, mask):
    flags = ["--backend=nccl", "--standalone", "--nproc-per-node=1"]
    report = rig.doctor("check", *flags, ranks=[{"CUDA_VISIBLE_DEVICES": mask.format(FIRST_GPU)}])
    assert report.codes("error") == ["gpu-assignment"], report.text
    fix = report.finding("gpu-assignment")["fix"]
    assert (list(fix["env"].values()), fix["verified"]) == ([ONE_GPU], True)


def test_a_hidden_gpu_is_not_taken_for_dead(rig):
    hidden = [{"CUDA_VISIBLE_DEVICES": ""}]
    report = rig.doctor("check", ranks=hidden)
    report.assert_sound("collectives")
    assert report["nodes"][0]["gpus"] == []
    assert rig.doctor("check", "--backend=nccl", ranks=hidden).codes("error") == ["backend-unavailable"]


def test_more_ranks_than_gpus(rig):
    report = rig.doctor("check", "--standalone", "--nproc-per-node=2", ranks=[ONE_GPU])
    assert report.codes("error") == ["gpu-assignment"], report.text


@pytest.mark.parametrize(("share", "severity"), [(1, "error"), (0.7, "warning")], ids=["all", "most"])
def test_memory_that_another_job_holds(rig, share, severity):
    holder = rig.start_driver("hold", share)
    rig.until(lambda: holder.has_ended() or "holding" in holder.output, "the GPU to be filled")
    if "declined: " in holder.output:
        pytest.skip(holder.output.partition("declined: ")[2].strip())
    assert not holder.has_ended(), holder.output
    report = rig.doctor("check", ranks=[ONE_GPU])
    assert report.finding("gpu-out-of-memory")["severity"] == severity, report.text
    assert set(report.codes("error")) <= {"gpu-out-of-memory"}, report.text
