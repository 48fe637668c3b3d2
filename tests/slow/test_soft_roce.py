"""Real libibverbs on Soft-RoCE. Two nodes differ in their hostname and device: the driver needs one network stack."""

import json
import os
import shlex
from pathlib import Path

import pytest
from doctor import BINARY, EXIT_CODES, Report
from gpus import doubles
from guest import Guest

NOT_EXEMPT = "setpriv --bounding-set=-ipc_lock prlimit"


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    guest = Guest(Path(os.environ["GUEST_KERNEL"]), tmp_path_factory.mktemp("guest"))
    yield guest
    guest.close()


@pytest.fixture
def guest(booted):
    booted.sh("""
        nft flush ruleset
        for i in 0 1; do rdma link delete rxe$i || true; done
        ip link delete veth0 || true
        ip link set lo up
        ip link add veth0 type veth peer name veth1
        echo 1 > /proc/sys/net/ipv4/conf/all/accept_local
        echo 0 | tee /proc/sys/net/ipv6/conf/veth[01]/accept_dad
        for i in 0 1; do ip address add 192.0.2.$((i + 1))/24 dev veth$i; ip link set veth$i up; done
        for i in 0 1; do rdma link add rxe$i type rxe netdev veth$i; done
        timeout 20 sh -c 'until [ $(rdma link | grep -c ACTIVE) = 2 ]; do sleep 0.1; done'""")
    return booted


def run(guest, *words, env=None, second=None, prefix=""):
    """`second` and `prefix` apply to the second node only."""
    lines = []
    for i in range(2):
        own = {"GLOO_SOCKET_IFNAME": f"veth{i}", "NCCL_SOCKET_IFNAME": f"veth{i}", "NCCL_IB_HCA": f"rxe{i}"}
        own |= (env or {}) | ((second or {}) if i else {})
        doctor = ["env", *(f"{name}={value}" for name, value in own.items()), BINARY, *words]
        doctor += ["--master=192.0.2.1", "--nnodes=2", "--timeout=40", f"--json={i}.json"]
        inside = f"hostname node{i + 1}; exec {prefix * i} {shlex.join(doctor)}"
        lines.append(f"(timeout 200 unshare --uts sh -c {shlex.quote(inside)} > {i}.txt 2>&1 && echo 0 || echo $?) &")
    codes = guest.sh("\n".join(["rm -f 0.json 1.json", *lines, "wait", "! pgrep ddpdoctor"])).split()
    text = (guest.shared / "0.txt").read_text()
    if os.environ.get("SHOW_REPORTS"):
        print(text)
    reports = [Report(json.loads((guest.shared / f"{i}.json").read_text()), text) for i in range(2)]
    assert reports[0]["findings"] == reports[1]["findings"]
    assert codes == [str(EXIT_CODES[reports[0]["verdict"]])] * 2, text
    return reports[0]


def drop(guest, rule):
    guest.sh(
        f"nft 'add table inet lab; add chain inet lab in {{ type filter hook input priority 0; }}'\n"
        f"nft add rule inet lab in udp dport 4791 {rule} drop"
    )


def test_a_sound_pair_passes(guest):
    report = run(guest, "check")
    report.assert_passed()
    assert report.stage("rdma")["status"] == "pass"
    (port,) = [each for each in report["nodes"][1]["rdma"] if each["gid_index"] is not None]
    assert port == {**port, "device": "rxe1", "state": "active", "link_layer": "ethernet", "mtu": 1024}
    assert (port["gid_index"], port["gid"], port["rate"] > 0) == (1, "192.0.2.2", True)
    results = [test["result"] for test in report["facts"]["devices"]["rdma"]["tests"]]
    assert [(each["outcome"], each["bandwidth"] > 0, each["size"] > 4e6) for each in results] == [
        ("passed", True, True)
    ] * 2


def test_every_rail_is_tested(guest):
    report = run(guest, "check", env={"NCCL_IB_HCA": "rxe"})
    assert "4 of 4 connections pass" in report.stage("rdma")["detail"]


def test_a_port_that_is_down(guest):
    guest.sh("""
        ip link delete spare0 || true
        ip link add spare0 type veth peer name spare1
        rdma link add down0 type rxe netdev spare0""")
    second = {"NCCL_IB_HCA": "down0"}
    finding = run(guest, "check", second=second).blames("rdma-path", "node2", severity="warning")
    assert finding["evidence"] == ["node2: down0:1 is down"]
    fix = run(guest, "check", env=doubles(nccl="net=IB fault=hang on=IB"), second=second).blames("rdma-path", "node2")[
        "fix"
    ]
    assert (fix["env"]["node1"], fix["verified"]) == ({"NCCL_NET": "Socket"}, True)
    guest.sh("rdma link delete down0; ip link delete spare0")


@pytest.mark.parametrize(("index", "words"), [("5", "is empty"), ("9999", "is empty"), ("0", "doesn't reach")])
def test_a_wrong_gid_gets_a_proven_fix(guest, index, words):
    finding = run(guest, "check", second={"NCCL_IB_GID_INDEX": index}).blames("rdma-path", "node2", severity="warning")
    assert words in finding["summary"]
    assert finding["fix"]["verified"]
    run(guest, "check", second=finding["fix"]["env"]["node2"]).assert_passed()


@pytest.mark.parametrize(("limits", "can_raise"), [("0", False), ("65536", False), ("65536:unlimited", True)])
def test_low_memlock(guest, limits, can_raise):
    report = run(guest, "check", prefix=f"{NOT_EXEMPT} --memlock={limits}")
    assert bool(report.blames("memlock-limit", "node2", severity="warning")["fix"]["tried"]) == can_raise


def test_low_memlock_is_an_error_where_the_job_registers_memory(guest):
    report = run(guest, "bench", "--transport=ibverbs", prefix=f"{NOT_EXEMPT} --memlock=65536")
    report.blames("memlock-limit", "node2")
    broken = doubles(nccl="net=IB fault=error on=IB")
    run(guest, "check", env=broken, prefix=f"{NOT_EXEMPT} --memlock=65536").blames("memlock-limit", "node2")


def test_a_limit_that_doesnt_bind_is_no_fault(guest):
    run(guest, "check", prefix="prlimit --memlock=65536").assert_passed()


def test_unequal_mtus(guest):
    guest.sh("ip link set veth0 mtu 9000")
    finding = run(guest, "check").blames("rdma-mtu", "node2", severity="warning")
    assert "1024 on node2 and 4096 elsewhere" in finding["summary"]


def test_a_switch_that_drops_large_packets(guest):
    guest.sh("ip link set veth0 mtu 9000; ip link set veth1 mtu 9000")
    drop(guest, "meta length gt 1500")
    finding = run(guest, "check").blames("rdma-mtu", "node1", "node2", severity="warning")
    assert "MTU 4096, and 1024 gets through" in finding["summary"]


def test_blocked_udp(guest):
    drop(guest, "")
    finding = run(guest, "check").blames("rdma-path", "node1", "node2", severity="warning")
    assert "UDP port 4791" in finding["fix"]["text"]
    run(guest, "bench", "--transport=ibverbs").blames("rdma-path", "node1", "node2")


@pytest.mark.parametrize(
    ("env", "words"),
    [({"NCCL_IB_DISABLE": "1"}, "switched off"), ({"NCCL_IB_HCA": "mlx5"}, "matches no"), ({}, "used TCP sockets")],
)
def test_hardware_that_nccl_would_leave_unused(guest, env, words):
    nodes = ["node1", "node2"] if env else []
    assert words in run(guest, "check", env=doubles(**env)).blames("rdma-unused", *nodes, severity="warning")["summary"]
    run(guest, "check", env=env).assert_passed()


def test_a_container_without_the_device_files(guest):
    hidden = "unshare --mount sh -c 'mount -t tmpfs none /dev/infiniband; exec \"$@\"' sh"
    finding = run(guest, "check", env=doubles(nccl="net=IB"), prefix=hidden).blames("rdma-unused", "node2")
    assert "libibverbs can't use" in finding["summary"]


@pytest.mark.parametrize(
    "flags", [["-d", "all", "-o", "all", "-b", "9K", "-e", "9K"], ["-e", "2M", "-f", "16", "-g", "2"]]
)
def test_gloo_over_rdma(guest, flags):
    count = "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"
    report = run(guest, "bench", "allreduce", "barrier", "--transport=ibverbs", "-n", "2", *flags)
    report.assert_passed()
    rows = report["bench"]["rows"]
    assert report["bench"]["transports"] == ["ibverbs"]
    assert {row[half]["wrong"] for row in rows[:-1] for half in ("in_place", "out_of_place")} == {0}
    assert int(guest.sh(count)) * 1024 > 8 * sum(row["size"] for row in rows)


def test_smoke_measures_the_pair_over_rdma(guest):
    report = run(guest, "smoke", "--only=links", "--budget=200")
    links = [each for each in report["smoke"]["links"] if each["network"] != "TCP"]
    assert {(each["network"], each["from"]) for each in links} == {("rxe0:1", "node1"), ("rxe0:1", "node2")}
    assert all(each["bandwidth"] > 0 and each["latency_us"] > 0 for each in links)
