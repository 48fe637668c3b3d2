"""What befalls the doctor itself is never put down to the hosts or the network."""

import fcntl
import os
import pty
import re
import termios

import pytest
from doctor import BINARY, BRIEF, Doctor, Job, agreed, fitness, rank_env
from installations import uninstall
from lab import wait_for
from launchers import AS_USER, Ssh, doctors_on

SWEEP = ["-b", "8", "-e", "64K", "-f", "2", "-n", "2"]


def test_a_pipe_that_is_full_stalls_no_node(lab):
    hosts = lab.cluster(2)
    os.mkfifo(lab.folder / "pipe")
    pipe = os.open(lab.folder / "pipe", os.O_RDWR | os.O_NONBLOCK)
    filled = os.write(pipe, bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
    redirect = ["sh", "-c", 'exec "$@" > pipe', "sh"]
    held = Doctor(hosts[0], *SWEEP, command="bench", env=rank_env(0, 2), prefix=redirect, timeout=5)
    Doctor(hosts[1], *SWEEP, command="bench", env=rank_env(1, 2), timeout=5).report().assert_passed()
    os.read(pipe, filled)
    held.report().assert_passed()
    assert len(re.findall(rb"(?m)^ +\d+ +\d+ +float +sum", os.read(pipe, filled))) == 14
    os.close(pipe)


def test_a_paused_terminal_stalls_no_node(lab):
    hosts = lab.cluster(3)
    keyboard, terminal = pty.openpty()
    termios.tcflow(terminal, termios.TCOOFF)  # as Ctrl-S does
    flags = ["--master", "gpu1", "--nnodes", 3, "--only", "links,compute"]
    paused = Doctor(
        hosts[0], *flags, command="smoke", prefix=["sh", "-c", 'exec "$@" 2>&0', "sh"], stdin=terminal, timeout=8
    )
    others = [Doctor(host, *flags, command="smoke", timeout=8) for host in hosts[1:]]
    report = agreed(others)
    assert len(report["nodes"]) == 3 and not [code for code, _ in report.found("error") if code == "rank-stalled"]
    termios.tcflow(terminal, termios.TCOON)
    assert paused.report()["findings"] == report["findings"]
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("cut", [(0, 1), (0,), (1,)], ids=["all", "coordinator", "follower"])
def test_doctors_end_when_their_starters_link_is_cut(lab, cut):
    hosts = lab.cluster(2)
    ssh = Ssh(lab, hosts).serve(*hosts)
    doctor = Doctor(ssh.login, "--hosts", "gpu[1-2]", *SWEEP, "-N", 0, command="bench", prefix=AS_USER, timeout=BRIEF)
    wait_for(lambda: " sum " in doctor.process.out)
    for i in cut:
        ssh.login.firewall(f"ip saddr {hosts[i].address} drop")
        ssh.login.firewall(f"ip daddr {hosts[i].address} drop", hook="output")
    wait_for(lambda: not doctors_on(hosts), 30)
    report = doctor.report()
    assert "lost its ssh connection" in report.blames("host-unreachable", *[hosts[i].name for i in cut])["summary"]
    assert report["bench"]["rows"]


def test_a_host_without_a_doctor_is_not_bad(lab):
    hosts = lab.cluster(3)
    ssh = Ssh(lab, hosts).serve(*hosts)
    uninstall(hosts[2])
    report = Doctor(ssh.login, "--hosts", "gpu[1-3]", "--only", "links", command="smoke", prefix=AS_USER).report()
    assert fitness(report) == ("gpu1,gpu2", "", "gpu3")
    assert "--exclude" not in report.text


@pytest.mark.unsanitized
@pytest.mark.parametrize("limit", [8, 12, 16, 20, 24, 32])
def test_too_few_open_files(lab, limit):
    process = lab.host("laptop").start(
        "prlimit", f"--nofile={limit}", BINARY, "check", "--master", "localhost", "--nnodes", 1
    )
    code, text = process.wait(), process.out + process.err
    assert set(re.findall(r"(?:error|warning)\[(.*?)\]", text)) <= {"not-tested", "file-limit"}, text
    assert code == 0 or "open files" in text, text
    assert limit > 16 or code != 0


@pytest.mark.unsanitized
@pytest.mark.parametrize("victim", [0, 2], ids=["coordinator", "follower"])
def test_a_group_in_which_one_doctor_has_too_few_open_files(lab, victim):
    hosts = lab.cluster(3)
    job = Job(hosts)
    limits = {hosts[victim]: ["prlimit", "--nofile=22"]}
    report = agreed([Doctor(host, env=job.env[host], prefix=limits.get(host, ())) for host in hosts])
    assert "ran out of open files" in report["summary"]
    assert {(each["code"], *each["nodes"]) for each in report["findings"]} <= {
        (code, hosts[victim].name) for code in ("not-tested", "file-limit")
    }
    assert report["verdict"] == "incomplete"


@pytest.mark.unsanitized
@pytest.mark.parametrize("first_failure", [1, 2, 4, 6, 7])
def test_no_more_processes(lab, first_failure):
    # Root is exempt from ulimit -u, so the kernel's answer is injected.
    refuse = ["strace", "-o", "/dev/null", "-e", f"inject=clone,clone3:error=EAGAIN:when={first_failure}+"]
    process = lab.cluster(1)[0].start(*refuse, BINARY, "check", "--master", "gpu1", "--nnodes", 1)
    code, text = process.wait(), process.out + process.err
    assert code == 3 and "ulimit -u" in text, text
    assert set(re.findall(r"(?:error|warning)\[(.*?)\]", text)) <= {"not-tested"}, text
