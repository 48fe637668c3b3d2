"""The doctor's word against real PyTorch."""

import json
import shutil
from pathlib import Path

import faults
import pytest
from doctor import BINARY, Doctor, Job, agreed
from lab import wait_for

JOB = Path(__file__).with_name("allreduce_job.py")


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
