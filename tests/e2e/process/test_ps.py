"""`ps` on live torchrun jobs."""

import os
import signal
from pathlib import Path

import pytest
from doctor import BINARY, Doctor, agreed, wait_for_listener
from explaining import JOB, answer, torchrun
from lab import SEARCH_PATH, wait_for
from launchers import AS_USER, Ssh

pytestmark = pytest.mark.quiet  # it sees other tests' jobs, and may not read them
FOREVER = 10**9
PATIENT = 300


def start(hosts, python, fault="none", culprit=0, ranks=2, **options):
    agents = torchrun(hosts, python, fault, culprit, FOREVER, PATIENT, "secret-argument", ranks=ranks, **options)
    wait_for(lambda: all(agent.out.count("at the fault") == ranks for agent in agents), 120)
    return agents


def ps(host, *flags, **options):
    return Doctor(host, *flags, command="ps", **options).report()


def states(report):
    return {each["rank"]: each["state"] for each in report["processes"]}


def pid_of(report, rank):
    (pid,) = [each["pid"] for each in report["processes"] if each["rank"] == rank]
    return pid


def test_nothing_runs(lab):
    report = ps(lab.cluster(1)[0])
    assert (report["verdict"], report["processes"], report["findings"]) == ("pass", [], [])


@pytest.mark.unsanitized
def test_a_healthy_job_is_not_disturbed_and_keeps_its_secrets(lab, torch_python, py_spy):
    (host,) = lab.cluster(1)
    (agent,) = start([host], torch_python)
    trace = lab.new_file("trace")
    calls = "trace=kill,tgkill,tkill,pidfd_send_signal,ptrace,bind,connect"
    report = ps(host, "-v", env=py_spy, prefix=["strace", "-f", "-o", trace, "-e", calls])
    assert (report["verdict"], report["findings"], sorted(states(report))) == ("pass", [], [0, 1]), report
    assert all(each["cpus"] > 0 for each in report["processes"])
    assert "secret" not in report.text + str(dict(report))
    assert "htons(29500)" not in trace.read_text()
    for pid in (agent.pid, pid_of(report, 0), pid_of(report, 1)):
        assert f"({pid}," not in trace.read_text()
    assert "ptrace(" not in trace.read_text()
    assert agent.popen.poll() is None


def test_a_stopped_rank_and_its_fix(lab, torch_python):
    (host,) = lab.cluster(1)
    start([host], torch_python, "stopped", 1)
    report = ps(host)
    assert answer(report) == ("fail", [("rank-stalled", [1], ["gpu1"])]), report
    assert states(report)[1] == "stopped"
    host.sh(report["findings"][0]["fix"]["commands"][0])
    ps(host).assert_passed()


def test_a_job_that_cant_be_looked_at_is_no_pass(lab, torch_python):
    host, neighbour = lab.cluster(2)
    start([host], torch_python, "asleep", 0, ranks=1)
    # No process may read one outside its own user namespace, as no user may another's.
    for report, words in [(ps(host, prefix=["unshare", "--user"]), "try sudo"), (ps(neighbour), "other containers")]:
        assert (report["verdict"], words in report["summary"]) == ("incomplete", True), report


@pytest.mark.slow
def test_a_rank_that_is_stuck_in_the_kernel(lab, torch_python):
    (host,) = lab.cluster(1)
    start([host], torch_python, "blocked", 0)
    report = ps(host)
    assert answer(report) == ("warn", [("rank-stalled", [0], ["gpu1"])]), report
    assert states(report) == {0: "blocked", 1: "waiting"}


@pytest.mark.slow
def test_a_rank_that_is_busy_while_the_others_wait(lab, torch_python, py_spy):
    (host,) = lab.cluster(1)
    start([host], torch_python, "busy", 1, ranks=3)
    report = ps(host, env=py_spy)
    assert answer(report) == ("warn", [("rank-stalled", [1], ["gpu1"])]), report
    assert "Stack of ranks 0,2:" in report.text
    assert "in misbehave" in report["findings"][0]["evidence"][0]


@pytest.mark.slow
def test_a_rank_at_another_collective_needs_its_ring_or_its_stack(lab, torch_python, py_spy):
    (host,) = lab.cluster(1)
    start([host], torch_python, "barrier", 2, ranks=3, env={"TORCH_FR_BUFFER_SIZE": "0"})
    blind = ps(host)
    assert (answer(blind), "TORCH_FR_BUFFER_SIZE=2000" in blind.text) == (("incomplete", []), True)
    report = ps(host, env=py_spy)
    assert answer(report) == ("fail", [("collective-mismatch", [2], ["gpu1"])]), report


@pytest.mark.slow
def test_a_py_spy_without_permission_is_told_to_try_sudo(lab, torch_python, py_spy, tmp_path):
    (host,) = lab.cluster(1)
    start([host], torch_python, "asleep", 0)
    # No process may read one outside its own user namespace.
    (tmp_path / "py-spy").write_text(f'#!/bin/sh\nPATH={py_spy["PATH"]} exec unshare --user py-spy "$@"\n')
    (tmp_path / "py-spy").chmod(0o755)
    report = ps(host, env={"PATH": f"{tmp_path}:{SEARCH_PATH}"})
    assert "permission to read their memory; try sudo" in report["notes"][-1]


def test_a_rank_that_left(lab, torch_python):
    (host,) = lab.cluster(1)
    start([host], torch_python, "asleep", 0)
    # With status 0 torchrun would let it go, and Gloo's peer would not; a stopped torchrun notices nothing.
    before = ps(host)
    launcher = int(Path(f"/proc/{pid_of(before, 1)}/stat").read_text().split()[3])
    os.kill(launcher, signal.SIGSTOP)
    os.kill(pid_of(before, 1), signal.SIGKILL)
    finding = ps(host).finding("missing-ranks")
    assert (finding["ranks"], finding["nodes"]) == ([1], ["gpu1"])


@pytest.mark.slow
def test_a_node_that_was_never_started(lab, torch_python):
    (host,) = lab.cluster(1)
    torchrun([host], torch_python, "none", 0, 1, PATIENT, nodes=2)
    wait_for_listener(host, 29500)
    report = ps(host)
    assert "node rank 1 of 2" in report.blames("missing-ranks")["summary"]


@pytest.mark.slow
def test_a_rank_that_was_never_started(lab, torch_python):
    (host,) = lab.cluster(1)
    env = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": host.address, "MASTER_PORT": "29500"}
    host.start(torch_python, JOB, "none", 0, 1, PATIENT, env=env)
    wait_for_listener(host, 29500)
    assert answer(ps(host)) == ("fail", [("missing-ranks", [1], [])])


def test_workers_that_outlived_their_launcher(lab, torch_python):
    (host,) = lab.cluster(1)
    (agent,) = start([host], torch_python, "asleep", 0)
    agent.popen.kill()
    agent.wait()
    report = ps(host)
    assert answer(report) == ("fail", [("orphan-process", [0, 1], ["gpu1"])]), report
    host.sh(report["findings"][0]["fix"]["commands"][0])
    wait_for(lambda: not host.pids())
    ps(host).assert_passed()


@pytest.mark.slow
def test_across_the_group(lab, torch_python):
    hosts = lab.cluster(3)
    agents = start(hosts, torch_python, "stopped", 2, ranks=1)
    assert answer(ps(hosts[0])) == ("incomplete", [])
    report = agreed([Doctor(host, "--master=10.7.0.1", "--nnodes=3", command="ps") for host in hosts])
    assert answer(report) == ("fail", [("rank-stalled", [2], ["gpu3"])]), report
    assert [(node["name"], node["ranks"]) for node in report["nodes"]] == [("gpu1", [0]), ("gpu2", [1]), ("gpu3", [2])]
    assert [agent.popen.poll() for agent in agents] == [None] * 3


@pytest.mark.slow
def test_over_ssh(lab, torch_python):
    hosts = lab.cluster(2)
    ssh = Ssh(lab, hosts).serve(*hosts)
    # In a user namespace, only what that same sshd started may be looked at.
    for rank, host in enumerate(hosts):
        job = f"RANK={rank} WORLD_SIZE=2 MASTER_ADDR=10.7.0.1 MASTER_PORT=29500 {torch_python} {JOB} stopped 1 9 300"
        last = ssh.login.start(*AS_USER, "ssh", host.name, job)
    wait_for(lambda: "at the fault" in last.out)
    report = ps(ssh.login, "--hosts", "gpu[1-2]", prefix=AS_USER)
    assert answer(report) == ("fail", [("rank-stalled", [1], ["gpu2"])]), report


@pytest.mark.parametrize("interval", ["0", "-1", "soon", "1e9"])
def test_a_bad_interval(lab, interval):
    process = lab.cluster(1)[0].start(BINARY, "ps", f"--interval={interval}", env={"PATH": SEARCH_PATH})
    assert (process.wait(), "--interval" in process.err) == (2, True)
