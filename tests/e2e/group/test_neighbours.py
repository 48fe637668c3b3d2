"""A doctor shares its hosts with jobs, other users and other doctors, and disturbs none."""

import re
import sys

import pytest
from doctor import BRIEF, Doctor, Job, agreed, rank_env, start_smoke, wait_for_listener
from lab import wait_for

USERS = "root:x:0:0::/:/bin/sh\nalice:x:1000:1000::/:/bin/sh\nbob:x:1001:1001::/:/bin/sh\n"
ALICE, BOB = (["unshare", "--user", f"--map-user={uid}"] for uid in (1000, 1001))
PAIR = ["--master", "gpu1", "--nnodes", 2]


def with_users(hosts, users=USERS):
    for host in hosts:
        file = host.lab.new_file("passwd")
        file.write_text(users)
        host.sh(f"mount --bind {file} /etc/passwd")
    return hosts


def names(report):
    return [node["name"] for node in report["nodes"]]


def await_refusal(doctor):
    wait_for(lambda: "join-refused" in doctor.process.err or doctor.process.popen.poll() is not None)


def listened_ports(lab, host, *flags, **options):
    """Every port that a doctor's own process listened on, however briefly."""
    trace = lab.new_file("trace")
    Doctor(host, *flags, prefix=["strace", "-o", trace, "-e", "trace=bind,listen"], **options).report()
    return {int(port) for port in re.findall(r"htons\((\d+)\).*\nlisten", trace.read_text())}


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "line",
    ["check", "smoke --only compute,collective", "smoke --only compute --master gpu1 --nnodes 1", "bench -b 8 -e 8"],
)
def test_a_lone_run_never_listens_on_a_jobs_port(lab, line):
    command, *flags = line.split()
    assert listened_ports(lab, lab.cluster(1)[0], *flags, command=command) <= {0}


@pytest.mark.unsanitized
def test_a_worker_that_waits_leaves_the_jobs_port_alone(lab):
    assert listened_ports(lab, lab.cluster(2)[1], *PAIR, timeout=2) == {28487}


def test_a_master_behind_nat_is_found_without_ranks(lab):
    hosts = lab.cluster(2)
    for host in hosts:
        host.sh("""
            ip route add 10.96.0.0/16 dev eth0
            nft 'add table ip nat; add chain ip nat out { type nat hook output priority -100; }'
            nft 'add rule ip nat out ip daddr 10.96.0.5 tcp dport 29500 dnat to 10.7.0.1'""")
    agreed([Doctor(host, "--master", "10.96.0.5", "--nnodes", 2) for host in hosts]).assert_passed()


def test_a_smoke_test_frees_the_jobs_port_once_it_has_met(lab):
    hosts = lab.cluster(2)
    first = Doctor(hosts[0], *PAIR, command="smoke")
    wait_for_listener(hosts[0], 29500)
    doctors = [first, Doctor(hosts[1], *PAIR, command="smoke")]
    wait_for(lambda: not hosts[0].sh("ss -Hltn sport = 29500"))
    assert hosts[0].sh("ss -Hltn sport = 28487"), "the port was free only when the test had ended"
    assert not agreed(doctors).found("error")


def test_another_users_doctor_learns_nothing_and_takes_no_place(lab):
    hosts = with_users(lab.cluster(3))
    first = Doctor(hosts[0], *PAIR, prefix=ALICE)
    wait_for_listener(hosts[0], 29500)
    outsider = Doctor(hosts[2], *PAIR, prefix=BOB, timeout=BRIEF).report()
    assert names(outsider) == ["gpu3"]
    assert "--token" in outsider.blames("join-refused", "gpu3")["fix"]["text"]
    report = agreed([first, Doctor(hosts[1], *PAIR, prefix=ALICE)])
    report.assert_passed()
    assert names(report) == ["gpu1", "gpu2"]
    assert report.finding("join-refused")["evidence"] == ["10.7.0.3: the users differ (that one is run by bob)"]


def test_two_users_groups_on_the_same_hosts_and_port_take_turns(lab):
    hosts = with_users(lab.cluster(2))
    alice = [Doctor(hosts[0], *PAIR, prefix=ALICE)]
    wait_for_listener(hosts[0], 29500)
    bob = [Doctor(host, *PAIR, "--nproc-per-node", 2, prefix=BOB) for host in hosts]
    await_refusal(bob[1])
    alice.append(Doctor(hosts[1], *PAIR, prefix=ALICE))
    for group, ranks in ((alice, [[0], [1]]), (bob, [[0, 1], [2, 3]])):
        report = agreed(group)
        report.assert_passed()
        assert [node["ranks"] for node in report["nodes"]] == ranks


def test_users_are_told_apart_by_name_and_meet_with_a_token(lab):
    a, b, c = lab.cluster(3)
    with_users([a])
    with_users([b], "alice:x:1001:1001::/:/bin/sh\n")
    with_users([c], "ubuntu:x:1000:1000::/:/bin/sh\n")
    first = Doctor(a, *PAIR, prefix=ALICE)
    Doctor(c, *PAIR, prefix=ALICE, timeout=2).report().blames("join-refused", "gpu3")
    agreed([first, Doctor(b, *PAIR, prefix=BOB)]).assert_passed()
    agreed([Doctor(host, *PAIR, "--token", "ours", prefix=ALICE) for host in (a, c)]).assert_passed()


def test_a_lone_run_admits_nobody(lab):
    hosts = lab.cluster(2)
    lone = Doctor(hosts[0], command="smoke")
    visitor = Doctor(hosts[1], *PAIR, command="smoke", timeout=2)
    assert (names(lone.report()), names(visitor.report())) == (["gpu1"], ["gpu2"])


def test_a_smoke_test_that_has_everyone_admits_no_more(lab):
    *hosts, late = lab.cluster(3)
    doctors = start_smoke(hosts)
    wait_for(lambda: hosts[1].sh("ss -Htn state established '( sport > 32767 and dport > 32767 )'"))
    assert names(Doctor(late, *PAIR, command="smoke", timeout=2).report()) == ["gpu3"]
    assert names(agreed(doctors)) == ["gpu1", "gpu2"]


def c10d(name):
    return ["--nnodes=2", "--rdzv-backend=c10d", "--rdzv-endpoint=gpu1:29500", f"--rdzv-id={name}"], lambda _: {}


def srun(job, step):
    env = {"SLURM_JOB_ID": job, "SLURM_STEP_ID": step, "SLURM_STEP_NUM_TASKS": "2"}
    return [], lambda rank: {**env, "SLURM_PROCID": str(rank), "MASTER_ADDR": "gpu1", "MASTER_PORT": "29500"}


def batch(job):
    return [], lambda rank: rank_env(rank, 2, SLURM_JOB_ID=job)


@pytest.mark.parametrize(
    "jobs",
    [(c10d("a"), c10d("b")), (srun("7", "0"), srun("7", "1")), (batch("7"), batch("8"))],
    ids=["rdzv-id", "srun", "sbatch"],
)
def test_two_jobs_with_one_endpoint_do_not_merge(lab, jobs):
    hosts = lab.cluster(3)

    def start(job, host, rank):
        flags, env = jobs[job]
        return Doctor(hosts[host], *flags, env=env(rank))

    first = [start(0, 0, 0)]
    wait_for_listener(hosts[0], 29500)
    second = [start(1, 2, 1), start(1, 0, 0)]
    await_refusal(second[1])
    first.append(start(0, 1, 1))
    for group, members in ((first, ["gpu1", "gpu2"]), (second, ["gpu1", "gpu3"])):
        report = agreed(group)
        report.assert_passed()
        assert names(report) == members


@pytest.mark.parametrize("size", [2, 3])
def test_two_jobs_that_share_a_node_do_not_merge(lab, size):
    hosts = lab.cluster(2 * size - 1)
    shared, ours, theirs = hosts[1], [hosts[0], *hosts[2:size]], hosts[size:]
    waiting = [Doctor(shared, env=rank_env(1, size))]
    if size == 3:
        waiting.append(Doctor(ours.pop(0), env=rank_env(0, size)))
    wait_for_listener(shared, 28487)
    other = Job([shared, *theirs], MASTER_ADDR="gpu2").check()
    other.assert_passed()
    assert names(other) == [host.name for host in (shared, *theirs)]
    agreed([*waiting, Doctor(ours[0], env=rank_env(0 if size == 2 else 2, size))]).assert_passed()


def test_a_rank_whose_master_address_leads_to_a_worker_is_still_diagnosed(lab):
    hosts = lab.cluster(3)
    job = Job(hosts).change(hosts[2], MASTER_ADDR="10.7.0.2")
    report = job.check()
    report.blames("master-not-local", "gpu3")
    job.assert_cured_by(report)


def test_a_wrong_token_is_the_only_finding(lab):
    hosts = lab.cluster(2)
    first = Doctor(hosts[0], *PAIR, "--token", "right")
    Doctor(hosts[1], *PAIR, "--token", "wrong").report().blames("join-refused", "gpu2")
    agreed([first, Doctor(hosts[1], *PAIR, "--token", "right")]).assert_passed()


# What a TCPStore's client sends to add to a counter. It exits with 0 if it got the sum.
WRITE_TO_STORE = """
import socket, struct, sys
peer = socket.create_connection(("gpu1", int(sys.argv[1])), 2)
peer.sendall(struct.pack("<BI", 0, 0x3C85F7CE) + struct.pack("<BQ", 4, 32) + b"k" * 32 + struct.pack("<q", 7))
sys.exit(peer.recv(8) != struct.pack("<q", 7))
"""


HOLD_RANK_1 = """#!/bin/sh
case "$*" in *'{{"rank":1,'*) for _ in $(seq 600); do [ -e go ] || sleep 0.1; done ;; esac
exec {} "$@"
"""


def python_listeners(host):
    return {line.split()[3] for line in host.sh("ss -Hltnp").splitlines() if "python" in line}


@pytest.mark.parametrize("nodes", [1, 2])
def test_no_other_host_can_write_to_the_store_of_pytorchs_ranks(lab, torch_python, nodes):
    *hosts, outsider = lab.cluster(nodes + 1)
    python = lab.folder / "python"
    python.write_text(HOLD_RANK_1.format(torch_python))
    python.chmod(0o755)
    flags = [*(PAIR if nodes > 1 else []), "--engine=torch", "--python", python, "--steps", 5]
    doctors = [Doctor(host, *flags, command="train", timeout=60) for host in hosts]
    wait_for(lambda: len(python_listeners(hosts[0])) == 2 or "*" in str(python_listeners(hosts[0])))
    # Gloo's own ports come once all ranks have met, and would take the bytes for a peer's.
    listeners = [listener.rsplit(":", 1) for listener in python_listeners(hosts[0])]
    assert {address for address, _ in listeners} == {"127.0.0.1", hosts[0].address if nodes > 1 else "127.0.0.1"}
    for _, port in listeners:
        assert outsider.start(sys.executable, "-c", WRITE_TO_STORE, port).wait() != 0
    (lab.folder / "go").touch()
    assert agreed(doctors)["train"]["replicas_identical"]
