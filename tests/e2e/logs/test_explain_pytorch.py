"""`explain` on what real PyTorch writes."""

import gzip
import os
import signal
from pathlib import Path

import faults
import pytest
from doctor import Job
from explaining import JOB, answer, explain, explain_text, save_logs, torchrun
from lab import wait_for

SMALL_JOB = Path(__file__).parents[1] / "allreduce_job.py"
PATIENT = 60
BRIEF = 4


@pytest.mark.slow
def test_a_healthy_job(lab, torch_python):
    agents = torchrun(lab.cluster(2), torch_python, "none", 0, 20, PATIENT, flags=["--tee=3"])
    folder = save_logs(agents)
    assert [agent.wait() for agent in agents] == [0, 0]
    report = explain(folder)
    assert (report["verdict"], report["findings"]) == ("pass", [])


def test_an_exception_on_one_rank(lab, torch_python):
    flags = ["--tee=3", "--log-dir=torchrun"]
    folder = save_logs(torchrun(lab.cluster(3), torch_python, "exception", 2, 20, PATIENT, flags=flags))
    report = explain(folder)
    assert answer(report) == ("fail", [("rank-exception", [2], ["gpu3"])]), report
    finding = report["findings"][0]
    assert "ValueError at faulty_job.py:" in finding["summary"]
    name, number = finding["evidence"][0].split(" ")[0].split(":")
    assert "sample 17 has no label" in Path(name).read_text().split("\n")[int(number) - 1]
    assert any("by peer" in symptom for symptom in finding["symptoms"])

    assert answer(explain(lab.folder / "torchrun"))[1][0][:2] == ("rank-exception", [2])
    assert answer(explain(folder / "gpu1.log"))[1][0][0] == "peer-died"
    together = b"".join(path.read_bytes() for path in sorted(folder.iterdir()))
    assert answer(explain_text(gzip.compress(together))) == answer(report)


@pytest.mark.slow
def test_a_killed_rank(lab, torch_python):
    report = explain(save_logs(torchrun(lab.cluster(3), torch_python, "killed", 1, 20, PATIENT)))
    assert answer(report) == ("fail", [("host-out-of-memory", [1], ["gpu2"])]), report
    assert report["findings"][0]["alternatives"] == ["peer-died"]


@pytest.mark.parametrize(("fault", "code"), [("unused", "unused-parameters"), ("twice", "marked-ready-twice")])
@pytest.mark.slow
def test_a_model_that_ddp_cant_serve(lab, torch_python, fault, code):
    report = explain(save_logs(torchrun(lab.cluster(1), torch_python, fault, 0, 20, PATIENT, ranks=2)))
    assert [each[0] for each in answer(report)[1]] == [code], report


@pytest.mark.slow
def test_a_collective_that_only_one_rank_calls(lab, torch_python):
    report = explain(save_logs(torchrun(lab.cluster(3), torch_python, "barrier", 1, 20, BRIEF)))
    assert answer(report) == ("fail", [("collective-mismatch", [1], ["gpu2"])]), report


@pytest.mark.slow
def test_collectives_of_unequal_sizes_blame_nobody(lab, torch_python):
    report = explain(save_logs(torchrun(lab.cluster(2), torch_python, "size", 1, 20, PATIENT)))
    assert answer(report) == ("fail", [("collective-mismatch", [], [])]), report


@pytest.mark.slow
def test_a_frozen_rank_is_not_out_of_memory(lab, torch_python):
    report = explain(save_logs(torchrun(lab.cluster(1), torch_python, "stopped", 1, 20, BRIEF, ranks=2)))
    assert answer(report) == ("fail", [("rank-stalled", [1], ["gpu1"])]), report


@pytest.mark.slow
def test_a_closed_terminal(lab, torch_python):
    (agent,) = torchrun(lab.cluster(1), torch_python, "asleep", 0, 20, PATIENT, ranks=2)
    wait_for(lambda: "at the fault" in agent.out)
    os.kill(agent.pid, signal.SIGHUP)
    assert [each[0] for each in answer(explain(save_logs([agent])))[1]] == ["hangup"]


def logs_of_failure(job, python, words):
    processes = [host.start(python, SMALL_JOB, env=env) for host, env in job.env.items()]
    wait_for(lambda: any(words in each.err and each.popen.poll() for each in processes))
    for process in processes:
        process.popen.kill()
    return save_logs(processes)


def test_ipv6_on_one_node(lab, torch_python):
    hosts = lab.cluster(3)
    faults.advertise_ipv6(hosts[2])
    processes = [host.start(torch_python, SMALL_JOB, env=env) for host, env in Job(hosts).env.items()]
    report = explain(save_logs(processes))
    assert [each[0] for each in answer(report)[1]] == ["address-family-mismatch"], report
    assert "gpu3" in report["findings"][0]["summary"]


@pytest.mark.slow
def test_hostnames_on_loopback(lab, torch_python):
    hosts = lab.cluster(2)
    for host in hosts:
        host.resolve({host.name: "127.0.1.1"})
    report = explain(logs_of_failure(Job(hosts), torch_python, "127.0.1.1"))
    assert [each[0] for each in answer(report)[1]] == ["loopback-address"], report


def test_an_interface_that_one_node_lacks(lab, torch_python):
    hosts = lab.cluster(2)
    job = Job(hosts, GLOO_SOCKET_IFNAME="eth0").change(hosts[1], GLOO_SOCKET_IFNAME="ib0")
    report = explain(logs_of_failure(job, torch_python, "ib0"))
    assert [each[0] for each in answer(report)[1]] == ["interface-not-found"], report
    assert "gpu2.log" in report["findings"][0]["evidence"][0]


def test_no_launcher(lab, torch_python):
    report = explain(save_logs([lab.cluster(1)[0].start(torch_python, JOB, "none", 0, 1, 1)]))
    assert answer(report) == ("fail", [("launch-variable-missing", [], [])]), report


def test_a_rank_that_was_never_started(lab, torch_python):
    script = """
import datetime, torch.distributed as dist
dist.init_process_group("gloo", "tcp://10.7.0.1:29500", datetime.timedelta(seconds=2), world_size=2, rank=0)"""
    report = explain(save_logs([lab.cluster(1)[0].start(torch_python, "-c", script)]))
    assert [each[0] for each in answer(report)[1]] == ["missing-ranks"], report
    assert "1 of 2" in report["findings"][0]["summary"]
