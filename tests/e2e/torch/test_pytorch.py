"""The doctor's word against real PyTorch."""

import json
import shutil
from pathlib import Path

import faults
import pytest
from doctor import BINARY, BRIEF, Doctor, Job, agreed, assert_nothing_left
from gpus import NCCL, doubles
from lab import wait_for

JOB = Path(__file__).parents[1] / "allreduce_job.py"


def start_pytorch(job, python):
    return [host.start(python, JOB, env=env) for host, env in job.env.items()]


def assert_all_succeed(processes):
    for process in processes:
        assert process.wait() == 0, process.err


def both_on_loopback(host):
    for each in host.lab.hosts:
        each.resolve({each.name: "127.0.1.1"})


@pytest.mark.parametrize("fault", [faults.advertise_ipv6, both_on_loopback])
def test_pytorch_fails_as_predicted_and_runs_with_the_fix(lab, torch_python, fault):
    hosts = lab.cluster(2)
    fault(hosts[1])
    job = Job(hosts)
    report = job.check()
    assert report["verdict"] == "fail"
    broken = start_pytorch(job, torch_python)
    wait_for(lambda: any("gloo" in process.err.lower() and process.popen.poll() for process in broken))
    for process in broken:
        process.popen.kill()
        process.wait()
    assert_all_succeed(start_pytorch(job.apply_fixes(report), torch_python))


def test_pytorch_runs_where_the_doctor_only_warns(lab, torch_python):
    hosts = lab.cluster(2)
    hosts[1].resolve({"gpu2": "127.0.1.1"})
    job = Job(hosts)
    assert job.check()["verdict"] == "warn"
    assert_all_succeed(start_pytorch(job, torch_python))


@pytest.mark.parametrize("flags", [["--master=gpu2"], ["--rdzv-backend=c10d", "--rdzv-endpoint=gpu1"]])
def test_the_printed_launch_lines_work_straight_after_the_check(lab, torch_python, flags):
    hosts = lab.cluster(2)
    shutil.copy(JOB, lab.folder / "train.py")
    report = agreed([Doctor(host, *flags, "--nnodes=2", "--python", torch_python) for host in hosts])
    lines = {each["node"]: each["line"] for each in report["launch"]}
    assert_all_succeed([host.start("sh", "-c", lines[host.name]) for host in hosts])


@pytest.mark.parametrize("mode", ["static", "c10d"])
def test_the_store_of_the_torchrun_that_started_us_is_no_fault(lab, torch_python, mode):
    hosts = lab.cluster(2)
    torchrun = [torch_python, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
    meeting = [f"--rdzv-backend={mode}", "--rdzv-endpoint=gpu1:29400"]
    doctor = ["--no-python", BINARY, "check", "--json", "report.json"]
    agents = [host.start(*torchrun, *meeting, f"--node-rank={i}", *doctor) for i, host in enumerate(hosts)]
    assert_all_succeed(agents)
    report = json.loads((lab.folder / "report.json").read_text())
    assert (report["verdict"], [len(node["ranks"]) for node in report["nodes"]]) == ("pass", [2, 2])
    assert agents[0].out.count("pass:") == 1


def cells_of(report, source):
    return {
        (collective, kind): block["supported"]
        for block in report["support"]
        for collective in block["collectives"]
        for kind in block["types"]
        if (block["backend"], block["device"]) == ("gloo", "cpu") and block["source"] in source
    }


def test_the_matrix_without_python_is_what_pytorch_does(lab, torch_python):
    job = Job(lab.cluster(1))
    measured = cells_of(job.check("--python", torch_python, timeout=60), ["pytorch"])
    assert len(measured) == 90
    assert measured == cells_of(job.check(), ["doctor", "known"])


def python_with(lab, torch_python, patch):
    """An interpreter whose PyTorch differs from the installed one by the patch."""
    folder = lab.new_file("site")
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(f"import os, torch, torch.distributed as dist\n{patch}\n")
    script = folder / "python"
    script.write_text(f'#!/bin/sh\nPYTHONPATH={folder} exec {torch_python} "$@"\n')
    script.chmod(0o755)
    return script


@pytest.mark.parametrize(
    ("patch", "code", "words"),
    [
        ("dist.is_gloo_available = lambda: False", "backend-unavailable", "built without gloo"),
        ("dist.all_reduce = lambda tensor: None", "data-corruption", "allreduce of int8"),
        ("dist.broadcast = lambda *_: os.abort()", "tensor-unsupported", "the process dies"),
    ],
)
def test_the_node_with_the_faulty_pytorch_is_named(lab, torch_python, patch, code, words):
    pythons = [torch_python, python_with(lab, torch_python, patch)]
    job = Job(lab.cluster(2))
    doctors = [Doctor(h, "--python", p, env=job.env[h], timeout=60) for h, p in zip(job.env, pythons, strict=True)]
    assert words in str(agreed(doctors).blames(code, "gpu2"))


def test_a_pytorch_for_a_newer_cuda_than_the_drivers(lab, torch_python):
    python = python_with(lab, torch_python, "torch.version.cuda = '13.0'")
    report = Job(lab.cluster(1), **doubles("version=12040")).check(
        "--python", python, "--backend=gloo", "--device=cuda"
    )
    assert "supports CUDA 12.4" in report.blames("gpu-driver", "gpu1")["summary"]


def test_a_pytorch_without_nccl_on_gpu_nodes(lab, torch_python):
    patch = "torch.version.cuda = None; dist.is_nccl_available = lambda: False"
    flags = ["--python", python_with(lab, torch_python, patch), "--nccl-lib", NCCL]
    job = Job(lab.cluster(1), **doubles())
    report = job.check(*flags, timeout=60)
    report.blames("backend-unavailable", "gpu1", severity="warning")
    assert report["summary"].startswith("shown to work: the job's Python ran an allreduce on 1 rank over Gloo")
    job.check(*flags, "--backend=nccl", timeout=60).blames("backend-unavailable", "gpu1")


@pytest.mark.parametrize(("python", "words"), [("/no/python", "No such file"), ("/bin/false", "status 1")])
def test_a_python_that_cant_be_run(lab, python, words):
    assert words in Job(lab.cluster(1)).check("--python", python).blames("backend-unavailable", "gpu1")["evidence"][0]


def test_a_python_without_pytorch(lab):
    (lab.folder / "torch.py").write_text("import absent_module")
    report = Job(lab.cluster(1), PYTHONPATH=str(lab.folder)).check("--python", "python3")
    assert "ModuleNotFoundError" in report.blames("backend-unavailable", "gpu1")["evidence"][0]


def test_a_python_that_hangs_leaves_the_check_incomplete(lab):
    (lab.folder / "torch.py").write_text("import time; time.sleep(600)")
    hosts = lab.cluster(1)
    report = Job(hosts, PYTHONPATH=str(lab.folder)).check("--python", "python3", timeout=BRIEF)
    assert (report["verdict"], report["findings"]) == ("incomplete", [])
    assert_nothing_left(hosts)
