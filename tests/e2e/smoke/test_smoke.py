"""`ddpdoctor smoke` on shaped links: it names the node at fault, and no other."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import faults
import pytest
from doctor import Doctor, agreed, assert_nothing_left, fitness, slow, smoke, start_smoke, wait_for_listener
from gpus import CUDA, NCCL, doubles
from lab import wait_for

LINKS = ("--only", "links")


def shaped(lab, size):
    hosts = lab.cluster(size)
    faults.shape_all(hosts)
    return hosts


def gpus(knobs="", **more):
    """With a driver for which the double is the newest cuBLAS, whatever this machine has."""
    return doubles(f"version=12080 {knobs}", **more)


def wait_for_link_tests(doctor):
    """Until it has a listener in a child with no threads, which no rank of Gloo is."""

    def listens():
        pids = set(re.findall(r"pid=(\d+)", doctor.host.sh("ss -Hltnp"))) - {str(doctor.process.pid)}
        return any(len(list(Path(f"/proc/{pid}/task").glob("*"))) == 1 for pid in pids)

    wait_for(lambda: listens() and listens())


def all_but(count, *numbers):
    return ",".join(f"gpu{number}" for number in range(1, count + 1) if number not in numbers)


@pytest.mark.quiet
def test_a_sound_cluster_passes_every_stage(lab):
    hosts = shaped(lab, 3)
    good = lab.new_file("hosts")
    report = smoke(hosts, "--good-hosts", good)
    report.assert_passed()
    assert [(each["code"], each["severity"]) for each in report["findings"]] == [("low-bandwidth", "info")]
    assert report.text.startswith("3 of 3 nodes are fit\n")
    assert [report.stage(name)["status"] for name in ("support", "links", "compute", "collective", "train")] == [
        "pass"
    ] * 5
    assert good.read_text() == "gpu1\ngpu2\ngpu3\n"
    links = report["smoke"]["links"]
    assert {(each["from"], each["to"]) for each in links} == {(a.name, b.name) for a in hosts for b in hosts if a != b}
    assert all(0 < each["bandwidth"] < 1.2 * 0.025 for each in links)  # load can only lower them
    assert all(each["latency_us"] > 0 for each in links)
    assert all(each["counters"]["TCP OutSegs"] > 0 for each in report["smoke"]["load"])
    assert report["train"]["accuracy"] >= report["train"]["accuracy_bar"]
    assert "Good (3): gpu[1-3]" in report.text and "--exclude" not in report.text
    assert_nothing_left(hosts)


@pytest.mark.quiet
def test_a_node_that_is_slow_outbound_is_left_out_of_the_later_stages(lab):
    hosts = shaped(lab, 8)
    hosts[0].shape("eth0", "50mbit")
    report = smoke(hosts, "--skip", "compute,train")
    assert report.blames("slow-node", "gpu1")["summary"].startswith("Outbound")
    assert fitness(report) == (all_but(8, 1), "gpu1", "")
    assert "all 28 pairs" in report.stage("links")["detail"]
    assert report.stage("collective")["status"] == "pass" and "7 nodes" in report.stage("collective")["detail"]
    assert "--exclude=gpu1\n" in report.text


@pytest.mark.slow
def test_a_node_that_is_slow_inbound(lab):
    hosts = shaped(lab, 8)
    faults.slow_inbound(hosts[4], "50mbit")
    assert smoke(hosts, *LINKS).blames("slow-node", "gpu5")["summary"].startswith("Inbound")


@pytest.mark.quiet
@pytest.mark.slow
def test_a_slow_pair(lab):
    hosts = shaped(lab, 8)
    faults.slow_pair(hosts[1], hosts[5], "50mbit")
    report = smoke(hosts, *LINKS)
    assert all("alone" in line for line in report.blames("slow-link", "gpu2", "gpu6")["evidence"])


@pytest.mark.quiet
def test_a_lossy_node(lab):
    hosts = shaped(lab, 8)
    faults.lose_packets(hosts[3], 3)
    smoke(hosts, *LINKS).blames("packet-loss", "gpu4")


@pytest.mark.slow
def test_two_slow_nodes(lab):
    hosts = shaped(lab, 8)
    faults.shape_all([hosts[2], hosts[7]], "50mbit")
    report = smoke(hosts, *LINKS)
    assert report.blames("slow-node", "gpu3", "gpu8")["summary"].startswith("Data to and from")
    assert report["smoke"]["exclude"] == "gpu[3,8]"


@pytest.mark.parametrize(
    ("size", "victim", "number", "code"),
    [
        slow(8, 5, signal.SIGKILL, "peer-died"),
        (4, 0, signal.SIGKILL, "peer-died"),
        (4, 2, signal.SIGSTOP, "rank-stalled"),
    ],
    ids=["killed", "coordinator killed", "frozen"],
)
def test_the_rest_are_tested_without_a_dead_node(lab, size, victim, number, code):
    hosts = shaped(lab, size)
    doctors = start_smoke(hosts, "--only", "links,collective", timeout=8)
    lost = doctors.pop(victim)
    wait_for_link_tests(lost)
    os.killpg(lost.process.pid, number)
    report = agreed(doctors)
    report.blames(code, lost.host.name)
    assert fitness(report) == (all_but(size, victim + 1), lost.host.name, "")
    assert report.stage("links")["status"] == report.stage("collective")["status"] == "pass"


@pytest.mark.quiet
@pytest.mark.slow
def test_the_rest_are_tested_without_a_node_that_fails_the_check(lab):
    hosts = shaped(lab, 3)
    faults.advertise_ipv6(hosts[0])
    report = smoke(hosts)
    report.blames("address-family-mismatch", "gpu1")
    assert fitness(report) == ("gpu2,gpu3", "gpu1", "")
    assert report.stage("train")["status"] == "pass" and len(report["train"]["ranks"]) == 2


def test_a_taken_port_condemns_no_node(lab):
    hosts = shaped(lab, 2)
    hosts[0].start(sys.executable, "-c", "import socket, time; s = socket.create_server(('', 29500)); time.sleep(99)")
    wait_for_listener(hosts[0], 29500)
    report = smoke(hosts, "--only", "links,collective")
    report.blames("port-in-use", "gpu1")
    assert fitness(report) == ("gpu1,gpu2", "", "")


@pytest.mark.quiet
def test_two_nodes_leave_it_undetermined(lab):
    hosts = shaped(lab, 2)
    hosts[1].shape("eth0", "40mbit")
    report = smoke(hosts, *LINKS)
    assert "can't tell which node is at fault" in report.blames("slow-link", "gpu1", "gpu2")["summary"]
    assert fitness(report) == ("", "", "gpu1,gpu2")


@pytest.mark.parametrize("direction", [[], slow(["--reverse"])], ids=["outbound", "inbound"])
@pytest.mark.quiet
def test_a_node_whose_link_carries_other_traffic_is_not_condemned(lab, direction):
    *hosts, outsider = shaped(lab, 5)
    outsider.shape("eth0", "1gbit")
    outsider.start("iperf3", "--server", "--one-off")
    wait_for_listener(outsider, 5201)
    hosts[2].start("iperf3", "--client", outsider.address, "--parallel", 8, "--time", 100, *direction)
    wait_for(lambda: max(map(int, hosts[2].sh("cat /sys/class/net/eth0/statistics/?x_bytes").split())) > 5e6)
    report = smoke(hosts, *LINKS)
    report.assert_passed()
    assert ("node-busy", ["gpu3"]) in report.found("info")
    assert report["smoke"]["load"][2]["traffic"] > 0.0125


@pytest.mark.quiet
def test_busy_cpus_raise_no_alarm(lab):
    hosts = shaped(lab, 4)
    faults.keep_cpus_busy(hosts[1])
    report = smoke(hosts, "--only", "links,compute")
    report.assert_passed()
    assert all(each["busy"] for each in report["smoke"]["compute"])


@pytest.mark.parametrize(("is_busy", "code"), [(False, "slow-compute"), (True, "node-busy")])
@pytest.mark.quiet
def test_slow_compute_condemns_only_an_idle_node(lab, is_busy, code):
    hosts = shaped(lab, 3)
    faults.hide_cpu_load([hosts[0], hosts[2]] if is_busy else hosts)
    if is_busy:
        faults.feign_cpu_load(hosts[1])
    report = smoke(hosts, "--only", "compute", odd={hosts[1]: {"ONEDNN_MAX_CPU_ISA": "SSE41"}})
    assert [(each["code"], each["nodes"]) for each in report["findings"]] == [(code, ["gpu2"])]


@pytest.mark.slow
def test_a_baseline_shows_a_cluster_that_is_slow_throughout(lab):
    hosts = shaped(lab, 3)
    saved = lab.new_file("json")
    saved.write_text(json.dumps(smoke(hosts, *LINKS)), encoding="utf-16")
    smoke(hosts[:2], *LINKS, "--baseline", saved).assert_passed()
    faults.shape_all(hosts, "60mbit")
    report = smoke(hosts, *LINKS, "--baseline", saved)
    assert "baseline" in report.blames("slow-node", "gpu1", "gpu2", "gpu3")["summary"]


@pytest.mark.quiet
def test_a_baseline_judges_each_node_and_the_summary_gives_the_slowest_path(lab):
    hosts = shaped(lab, 4)
    saved = lab.new_file("json")
    saved.write_text(json.dumps(smoke(hosts[:2], *LINKS)))
    hosts[2].shape("eth0", "160mbit")
    report = smoke(hosts, *LINKS, "--baseline", saved)
    report.blames("slow-node", "gpu3", severity="warning")
    assert "the slowest TCP path, gpu3 -> " in report["summary"]
    for host in hosts[2:]:
        host.shape("eth0", "20mbit")
        faults.slow_inbound(host, "20mbit")
    assert fitness(smoke(hosts, *LINKS, "--baseline", saved)) == ("gpu1,gpu2", "gpu3,gpu4", "")


def test_a_baseline_of_schema_1_stays_readable(lab):
    figures = {
        "links": {"TCP": 1.25e9},
        "compute": [{"model": "EPYC", "flops": 9e10}],
        "group": "",
        "bus_bandwidth": None,
    }
    saved = lab.new_file("json")
    saved.write_text(json.dumps({"schema": 1, "command": "smoke", "verdict": "pass", "smoke": {"figures": figures}}))
    report = smoke(shaped(lab, 2), *LINKS, "--baseline", saved)
    assert "(baseline 10 Gbit/s)" in report.stage("links")["detail"]


def test_a_small_budget_samples_and_says_so(lab):
    report = smoke(shaped(lab, 8), "--budget", 5, "--only", "links,train")
    assert not report.found("error"), report
    assert "a sample of" in report.stage("links")["detail"]
    assert len({each["from"] for each in report["smoke"]["links"]}) == 8
    assert report.stage("compute")["detail"] == "not asked for"


def test_differences_and_counters(lab):
    hosts = shaped(lab, 3)
    hosts[2].sh("ip link set eth0 mtu 1400")
    doctors = start_smoke(hosts, *LINKS)
    wait_for_link_tests(doctors[1])
    # It can't take its last look at the counters until the link is back.
    os.kill(doctors[1].process.pid, signal.SIGSTOP)
    lab.switch.sh(f"ip link set {lab.ports[hosts[1]]} down; ip link set {lab.ports[hosts[1]]} up")
    os.kill(doctors[1].process.pid, signal.SIGCONT)
    report = agreed(doctors)
    assert report.finding("node-mismatch")["nodes"] == ["gpu3"]
    assert "gpu2: eth0 carrier_changes rose by 2" in report.finding("link-errors")["evidence"]
    assert [each["trait"] for each in report["smoke"]["differences"]] == ["MTU"]


def test_ctrl_c_ends_it_and_admits_nobody(lab):
    hosts = shaped(lab, 3)
    doctors = start_smoke(hosts)
    wait_for_link_tests(doctors[1])
    os.killpg(doctors[0].process.pid, signal.SIGINT)
    assert fitness(agreed(doctors)) == ("", "", "gpu1,gpu2,gpu3")
    assert_nothing_left(hosts)


def test_every_stage_on_gpu_doubles(lab):
    report = smoke(lab.cluster(2), "--skip", "links", env=gpus(), timeout=60)
    assert not report.found("error"), report
    assert [each["device"] for each in report["smoke"]["compute"]] == ["cpu", "cuda:0"] * 2
    assert "NCCL on 2 ranks" in report.stage("collective")["detail"]


@pytest.mark.parametrize(
    ("product", "code"), [("wrong", "gpu-hardware"), ("hang", "gpu-hardware"), ("slow", "slow-compute")]
)
@pytest.mark.quiet
def test_a_faulty_gpu(lab, product, code):
    hosts = lab.cluster(2)
    odd = {hosts[1]: gpus(CUBLAS_DOUBLE=f"product={product}")}
    report = smoke(hosts, "--only", "compute", env=gpus(), odd=odd, timeout=5)
    assert report.found("error") == [(code, ["gpu2"])], report


@pytest.mark.quiet
def test_a_gpu_that_another_job_uses_is_not_condemned(lab):
    hosts = lab.cluster(2)
    odd = {hosts[1]: gpus("free=9000", CUBLAS_DOUBLE="product=slow")}
    report = smoke(hosts, "--only", "compute", env=gpus(), odd=odd)
    assert ("node-busy", ["gpu2"]) in report.found("info") and not report.found("error"), report
    assert fitness(report) == ("gpu1", "", "gpu2")


def test_one_rank_has_no_bandwidth_to_report(lab):
    report = smoke(lab.cluster(1), "--only", "collective", "--nproc-per-node", "1")
    assert report.stage("collective")["detail"] == "checked allreduce with Gloo on 1 rank of 1 node"


def test_a_cublas_that_refuses_is_no_fault_of_the_gpu(lab):
    report = smoke(lab.cluster(1), "--only", "compute", env=gpus(CUBLAS_DOUBLE="product=8"))
    assert report["verdict"] == "incomplete" and "status 8" in report.stage("compute")["detail"]


def test_without_cublas_the_gpus_are_untested(lab):
    env = doubles("version=10020", LD_LIBRARY_PATH=f"{CUDA.parent}:{NCCL.parent}")
    report = smoke(lab.cluster(1), "--only", "compute", env=env)
    assert "no libcublas" in report.stage("compute")["detail"] and fitness(report)[0] == ""
    assert report.stage("compute")["detail"].endswith("give --python or set LD_LIBRARY_PATH")


@pytest.mark.parametrize(
    ("flags", "content", "message"),
    [
        (["--only", "link"], None, "did you mean links?"),
        (["--only", "links", "--skip", "links"], None, "no stage"),
        (["--budget", "2"], None, "from 5 to 3600"),
        (["--good-hosts", "/none/good"], None, "can't write"),
        (["--baseline", "/none"], None, "No such file"),
        ([], '{"schema": 1, "comm', "not a whole JSON report"),
        ([], '{"schema": 2}', "newer"),
        ([], '{"schema": 1, "command": "check"}', 'a report of "check"'),
        ([], '{"schema": 1, "command": "smoke", "verdict": "fail"}', "that run failed"),
        ([], '{"schema": 1, "command": "smoke", "verdict": "pass", "smoke": {"figures": 3}}', "damaged"),
    ],
)
def test_bad_input(lab, flags, content, message):
    if content:
        flags = ["--baseline", lab.new_file("json")]
        flags[1].write_text(content)
    process = Doctor(lab.host("alone"), *flags, command="smoke").process
    assert process.wait() == 2 and message in process.err, process.err
