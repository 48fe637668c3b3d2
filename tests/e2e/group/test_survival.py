"""Doctors that die or freeze, and callers that are no doctors of this group."""

import os
import signal
import sys

import pytest
from doctor import BRIEF, Doctor, Job, agreed, assert_nothing_left, gloo_rank, rank_env, slow, wait_for_listener
from faults import block_ephemeral_ports
from lab import wait_for

SIGNALS = [(signal.SIGINT, "peer-died"), (signal.SIGKILL, "peer-died"), (signal.SIGSTOP, "rank-stalled")]


def data_connections(host):
    return host.sh("ss -Htn state established '( sport > 32767 and dport > 32767 )'")


def held_while_waiting(hosts):
    doctors = [Doctor(host, env=rank_env(rank, 4), timeout=8) for rank, host in enumerate(hosts)]
    wait_for(lambda: all("3 of 4" in doctor.process.err for doctor in doctors))
    return doctors


def held_in_paths(hosts):
    block_ephemeral_ports(hosts[1])
    doctors = Job(hosts).start(timeout=8)
    wait_for(lambda: all(host.sh("ss -Htn state syn-sent dst 10.7.0.2") for host in (hosts[0], hosts[2])))
    wait_for(lambda: hosts[0].sh("ss -Htn state established '( sport = 29500 or sport = 28487 )'").count("\n") >= 2)
    return doctors


def held_in_gloo(hosts, timeout=8):
    for host in hosts:
        # A host's path tests, 4 MiB in all, go at full speed: if one were starved, Gloo would never start.
        host.shape("eth0", "10mbit", queue="5s", burst="4700kb")
    doctors = Job(hosts).start(timeout=timeout)
    wait_for(lambda: all(gloo_rank(doctor) and data_connections(doctor.host) for doctor in doctors))
    return doctors


def held_in_idle(hosts):
    doctors = Job(hosts).start("--idle", 60, timeout=8)
    wait_for(lambda: all(data_connections(host) and not host.sh("ss -Hltn sport = 28487") for host in hosts))
    return doctors


@pytest.mark.parametrize("victim", [0, 2], ids=["coordinator", "follower"])
@pytest.mark.parametrize(("number", "code"), SIGNALS, ids=["ctrl-c", "killed", "frozen"])
@pytest.mark.parametrize("hold", [held_while_waiting, slow(held_in_paths), held_in_gloo, slow(held_in_idle)])
def test_losing_a_node_ends_the_others_with_its_name(lab, hold, number, code, victim):
    hosts = lab.cluster(3)
    doctors = hold(hosts)
    lost = doctors.pop(victim)
    # A terminal and a suspended machine reach the whole process group; the out-of-memory killer takes one process.
    (os.kill if number == signal.SIGKILL else os.killpg)(lost.process.pid, number)
    for doctor in doctors:
        assert doctor.report().found("error")[0] == (code, [lost.host.name])
    if number == signal.SIGSTOP:
        os.killpg(lost.process.pid, signal.SIGCONT)
    lost.process.wait()
    assert_nothing_left(hosts)


@pytest.mark.parametrize(("number", "code"), SIGNALS[1:], ids=["killed", "frozen"])
def test_losing_only_a_gloo_rank(lab, number, code):
    hosts = lab.cluster(3)
    doctors = held_in_gloo(hosts, timeout=5)
    os.kill(gloo_rank(doctors[1]), number)
    agreed(doctors).blames(code, "gpu2")
    assert_nothing_left(hosts)


@pytest.mark.parametrize(
    ("how", "codes"),
    # Gloo misses a reset that comes while it writes, and then times out.
    [("drop", ["collective-timeout"]), ("reject with tcp reset", ["collective-failed", "collective-timeout"])],
)
def test_network_that_fails_only_once_gloo_runs(lab, how, codes):
    hosts = lab.cluster(2)
    # The path tests move 1 MiB each way, and Gloo more.
    hosts[1].firewall(f"tcp sport > 32767 tcp dport > 32767 quota over 1500 kbytes {how}")
    assert Job(hosts).check(timeout=BRIEF).found("error") in [[(code, [])] for code in codes]


def test_interrupted_alone_is_incomplete(lab):
    (host,) = lab.cluster(1)
    doctor = Doctor(host, "--master", "gpu1", "--nnodes", 2)
    wait_for(lambda: doctor.process.err)
    os.killpg(doctor.process.pid, signal.SIGINT)
    assert doctor.report()["verdict"] == "incomplete"
    assert_nothing_left([host])


NUISANCE = r"""
import random, socket, struct, time, zlib
def frame(body):
    return b"FRM1" + struct.pack("!II", len(body), zlib.crc32(body)) + body
junk = [b"GET / HTTP/1.1\r\n\r\n", random.Random(1).randbytes(50000), b"FRM1" + b"\xff" * 8, b"FRM1\0\0\0\x09abcd[",
        frame(b"[" * 4000), frame(b"[99,{}]"), frame(b"[6,{}]"), frame(b'[8,{"number":1,"request":[0,{}]}]')]
held = []
for port in (29500, 28487):
    for message in [b""] * 300 + junk:
        held.append(socket.create_connection(("gpu1", port)))
        try:
            held[-1].sendall(message)
        except ConnectionError:
            pass
print("ready", flush=True)
time.sleep(99)
"""


def test_junk_and_idle_connections_neither_join_nor_stall(lab):
    *hosts, outsider = lab.cluster(3)
    first = Doctor(hosts[0], env=rank_env(0, 2))
    wait_for_listener(hosts[0], 29500)
    nuisance = outsider.start(sys.executable, "-c", NUISANCE)
    wait_for(lambda: nuisance.out)
    report = agreed([first, Doctor(hosts[1], env=rank_env(1, 2))])
    report.assert_passed()
    assert len(report["nodes"]) == 2


def test_wrong_token_is_turned_away(lab):
    *hosts, outsider = lab.cluster(3)
    first = Doctor(hosts[0], env=rank_env(0, 2, DDPDOCTOR_TOKEN="open-sesame"))
    refused = agreed([Doctor(outsider, "--token", "guess", env=rank_env(1, 2))])
    assert "tokens differ" in refused.blames("join-refused", "gpu3")["summary"]
    assert len(refused["nodes"]) == 1
    report = agreed([first, Doctor(hosts[1], "--token", "open-sesame", env=rank_env(1, 2))])
    report.assert_passed()
    assert "open-sesame" not in str(dict(report)) + report.text


OTHER_VERSION = """
import socket
server = socket.create_server(("", 29500))
for _ in range(1000):
    server.accept()[0].sendall(f"ddpdoctor 99.0/7 check:29500 {'a' * 24} {'b' * 24}".ljust(128).encode())
"""


def test_another_version_is_named(lab):
    master, host = lab.cluster(2)
    master.start(sys.executable, "-c", OTHER_VERSION)
    assert "99.0" in agreed([Doctor(host, env=rank_env(1, 2))]).blames("join-refused", "gpu2")["summary"]


@pytest.mark.unsanitized
def test_a_kernel_that_never_lists_the_interfaces(lab):
    # A doctor's first message to anyone is the question to the kernel.
    stuck = ["strace", "-f", "-o", "/dev/null", "-e", "trace=sendto", "-e", "inject=sendto:delay_enter=15s"]
    doctor = Doctor(lab.host("gpu1"), prefix=stuck, timeout=BRIEF).process
    assert doctor.wait() == 3
    assert "did not list this node's network interfaces within 10 s" in doctor.err
