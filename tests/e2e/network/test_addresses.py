"""The addresses that Gloo will advertise, and the paths between them."""

import faults
import pytest
from doctor import BRIEF, Doctor, Job, agreed


def test_family_mismatch_changes_only_the_odd_node(lab):
    hosts = lab.cluster(4)
    faults.advertise_ipv6(hosts[2])
    job = Job(hosts)
    report = job.check()
    assert report.blames("address-family-mismatch", "gpu3")["fix"]["env"] == {"gpu3": {"GLOO_SOCKET_IFNAME": "eth0"}}
    assert report["nodes"][2]["gloo"] == {"interface": "eth0", "address": "fd07::3"}
    assert report.stage("collectives")["status"] == "skipped"
    job.assert_cured_by(report)


@pytest.mark.parametrize(("address", "code"), [("127.0.1.1", "loopback-address"), ("", "hostname-unresolved")])
def test_two_nodes_on_loopback(lab, address, code):
    hosts = lab.cluster(3)
    for host in hosts[1:]:
        host.resolve({host.name: address})
    job = Job(hosts)
    report = job.check()
    report.blames(code, "gpu2", "gpu3")
    job.assert_cured_by(report)


def test_loopback_that_nobody_dials_is_luck_and_only_strict_fails_it(lab):
    hosts = lab.cluster(3)
    hosts[1].resolve({"gpu2": "127.0.1.1"})
    report = Job(hosts).check()
    assert "luck" in report.blames("loopback-address", "gpu2", severity="warning")["summary"]
    assert report.stage("collectives")["status"] == "pass"
    assert [doctor.process.wait() for doctor in Job(hosts).start("--strict")] == [1, 1, 1]


def test_container_bridges(lab):
    hosts = lab.cluster(4)
    for host in hosts[2:]:
        faults.advertise_docker_bridge(host)
    job = Job(hosts)
    report = job.check()
    report.blames("unreachable-address", "gpu3", "gpu4")
    job.assert_cured_by(report)


def test_link_local_addresses(lab):
    hosts = lab.cluster(2)
    hosts[1].plug("spare", "unused")  # so that the interface numbers differ
    for host in hosts:
        host.plug("ib0", "fabric")
    job = Job(hosts, GLOO_SOCKET_IFNAME="ib0")
    report = job.check(timeout=BRIEF)
    assert "link-local" in report.blames("unreachable-address", "gpu1", "gpu2")["summary"]
    job.assert_cured_by(report)


@pytest.mark.parametrize(("name", "words"), [("eht0", "not among"), ("eth0\r", "stray"), ("^docker0", "NCCL's syntax")])
def test_wrong_interface_name(lab, name, words):
    hosts = lab.cluster(3)
    job = Job(hosts).change(hosts[0], GLOO_SOCKET_IFNAME=name)
    report = job.check()
    assert words in report.blames("interface-not-found", "gpu1")["evidence"][0]
    job.assert_cured_by(report)


@pytest.mark.parametrize("how", ["drop", "reject with tcp reset"])
def test_blocked_ephemeral_ports_get_a_note_for_the_administrator(lab, how):
    hosts = lab.cluster(4)
    faults.block_ephemeral_ports(hosts[1], how)
    fix = Job(hosts).check(timeout=BRIEF).blames("port-blocked", "gpu2")["fix"]
    assert "from gpu[1,3-4] to ports 32768-60999 of gpu2" in fix["text"]
    assert not fix["verified"]


def test_blocked_network_is_left_for_an_open_one(lab):
    hosts = lab.cluster(3)
    faults.block_ephemeral_ports(hosts[0])
    faults.add_network(hosts, "eth1", "10.8.0")
    job = Job(hosts)
    report = job.check(timeout=BRIEF)
    report.blames("port-blocked", "gpu1")
    job.assert_cured_by(report)


def test_one_blocked_pair_names_both_ends(lab):
    hosts = lab.cluster(4)
    hosts[1].firewall("ip saddr 10.7.0.4 meta l4proto tcp drop")
    Job(hosts).check(timeout=BRIEF).blames("port-blocked", "gpu2", "gpu4")


def test_mtu_black_hole(lab):
    hosts = lab.cluster(4)
    faults.drop_large_frames(hosts, hosts[2])
    assert "only 1400" in Job(hosts).check(timeout=5).blames("mtu-black-hole", "gpu3")["summary"]


@pytest.mark.parametrize("culprit", [0, 3])
def test_corrupted_data(lab, culprit):
    hosts = lab.cluster(4)
    faults.corrupt_large_packets(hosts[culprit])
    Job(hosts).check().blames("data-corruption", hosts[culprit].name)


def test_trickling_link(lab):
    hosts = lab.cluster(3)
    hosts[2].sh("ip link set eth0 gso_max_segs 1; tc qdisc add dev eth0 root tbf rate 800kbit burst 4kb latency 50ms")
    # With less, the heartbeats that this link loses can make the node look frozen.
    report = Job(hosts).check(timeout=5)
    report.blames("slow-link", "gpu3", severity="warning")
    assert report["verdict"] == "incomplete"


def test_the_fix_prefers_the_faster_network(lab):
    hosts = lab.cluster(2)
    faults.add_network(hosts, "ib0", "10.8.0")
    for host in hosts:
        host.shape("eth0", "20mbit")
    report = Job(hosts, GLOO_SOCKET_IFNAME="bond0").check()
    assert [report.fix_for(host) for host in hosts] == [{"GLOO_SOCKET_IFNAME": "ib0"}] * 2


def test_idle_connections_survive_on_a_sound_cluster(lab):
    report = Job(lab.cluster(2)).check("--idle", 1)
    report.assert_passed()
    assert report.stage("idle")["status"] == "pass"


def test_firewall_that_forgets_idle_connections(lab):
    hosts = lab.cluster(4)
    faults.forget_idle_connections(hosts[1])
    assert "idle" in Job(hosts).check("--idle", 3, timeout=BRIEF).blames("port-blocked", "gpu2")["summary"]


@pytest.mark.parametrize("ports", ["32768-39000", "41000-60999"])
def test_firewall_on_part_of_the_ephemeral_range(lab, ports):
    hosts = lab.cluster(2)
    hosts[0].firewall(f'iifname "eth0" tcp dport {ports} tcp flags & (syn | ack) == syn reject with tcp reset')
    Job(hosts).check().blames("port-blocked", "gpu1")


def test_half_of_the_nodes_advertise_a_network_of_their_own(lab):
    hosts = lab.cluster(4)
    faults.add_network(hosts[2:], "island", "10.1.0")
    for number, host in enumerate(hosts[2:], 1):
        host.resolve({host.name: f"10.1.0.{number}"})
    job = Job(hosts)
    report = job.check()
    report.blames("unreachable-address", "gpu3", "gpu4")
    job.assert_cured_by(report)


def test_an_inbound_and_an_outbound_firewall_are_two_findings(lab):
    hosts = lab.cluster(4)
    faults.block_ephemeral_ports(hosts[1], "reject with tcp reset")
    hosts[2].firewall('oifname "eth0" tcp dport 32768-60999 tcp flags & (syn | ack) == syn drop', hook="output")
    report = Job(hosts).check(timeout=BRIEF)
    assert report.found("error") == [("port-blocked", ["gpu2"]), ("port-blocked", ["gpu3"])]
    assert "connections to gpu2 " in report["findings"][0]["summary"]
    assert "connections from gpu3 " in report["findings"][1]["summary"]


def test_containers_on_one_hosts_network_reach_each_other(lab):
    (host,) = lab.cluster(1)
    named = [["unshare", "--uts", "sh", "-c", f'hostname {name}; exec "$@"', "sh"] for name in ("a", "b")]
    env = {"GLOO_SOCKET_IFNAME": "eth0"}
    report = agreed([Doctor(host, "--master=10.7.0.1", "--nnodes=2", env=env, prefix=each) for each in named])
    report.assert_passed()
    assert [node["name"] for node in report["nodes"]] == ["a", "b"]
