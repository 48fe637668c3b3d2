"""Every way of starting forms a group on a sound cluster, and harmless oddities raise no alarm."""

import pytest
from doctor import BRIEF, Doctor, Job, agreed, assert_nothing_left, rank_env
from faults import add_network
from lab import wait_for


def ranks_by_node(report):
    return {node["name"]: node["ranks"] for node in report["nodes"]}


def test_one_machine_alone_runs_two_ranks_without_privileges(lab):
    host = lab.host("laptop")
    report = agreed([Doctor(host, prefix=["unshare", "--user"])])
    report.assert_passed()
    assert ranks_by_node(report) == {"laptop": [0, 1]}


def test_four_ranks_pass_and_leave_nothing_behind(lab):
    hosts = lab.cluster(4)
    report = Job(hosts).check()
    report.assert_passed()
    assert [node["gloo"] for node in report["nodes"]] == [{"interface": "eth0", "address": h.address} for h in hosts]
    assert [stage["name"] for stage in report["stages"] if stage["status"] != "pass"] == ["gpu", "rdma"]
    assert "RANK=3 WORLD_SIZE=4 MASTER_ADDR=10.7.0.1 MASTER_PORT=29500 python train.py" in report.text
    assert_nothing_left(hosts)


def test_master_flag_assigns_rank_zero_to_the_master(lab):
    hosts = lab.cluster(3)
    report = agreed([Doctor(host, "--master", "gpu2:31000", "--nnodes", 3) for host in hosts])
    report.assert_passed()
    assert ranks_by_node(report)["gpu2"] == [0]


def test_without_a_count_the_verdict_says_so(lab):
    report = agreed([Doctor(host, "--master", "gpu1", timeout=BRIEF) for host in lab.cluster(3)])
    report.assert_passed()
    assert "no count was given" in report["summary"]
    assert len(report["nodes"]) == 3


def test_the_master_may_start_last(lab):
    first, *rest = lab.cluster(3)
    early = [Doctor(host, env=rank_env(rank, 3)) for rank, host in enumerate(rest, 1)]
    wait_for(lambda: all("Waiting for a doctor" in doctor.process.err for doctor in early))
    agreed([Doctor(first, env=rank_env(0, 3)), *early]).assert_passed()


def test_torchrun_flags_with_unequal_counts_and_a_script_that_is_not_run(lab):
    hosts = lab.cluster(3)
    script = lab.folder / "train.sh"
    script.write_text("touch ran")
    flags = ["--nnodes=3", "--master_addr", "gpu1", "--max-restarts", 3]
    report = agreed(
        [
            Doctor(host, *flags, f"--node_rank={i}", f"--nproc_per_node={3 - i}", script, "--lr", "1")
            for i, host in enumerate(hosts)
        ]
    )
    report.assert_passed()
    assert ranks_by_node(report) == {"gpu1": [0, 1, 2], "gpu2": [3, 4], "gpu3": [5]}
    assert "train.sh" in report["notes"][0]
    assert not (lab.folder / "ran").exists()


def test_pet_variables_with_c10d(lab):
    env = {"PET_NNODES": "2", "PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": "gpu2", "PET_NPROC_PER_NODE": "2"}
    report = agreed([Doctor(host, env=env) for host in lab.cluster(2)])
    report.assert_passed()
    assert "--rdzv-endpoint=gpu2:29400" in report["launch"][0]["line"]


def test_standalone(lab):
    (host,) = lab.cluster(1)
    report = agreed([Doctor(host, "--standalone", "--nproc-per-node=3")])
    report.assert_passed()
    assert ranks_by_node(report) == {"gpu1": [0, 1, 2]}


def test_several_single_rank_processes_on_each_node(lab):
    hosts = lab.cluster(2)
    report = agreed([Doctor(hosts[rank // 3], env=rank_env(rank, 5)) for rank in reversed(range(5))])
    report.assert_passed()
    assert ranks_by_node(report) == {"gpu1": [0, 1, 2], "gpu2": [3, 4]}


@pytest.mark.parametrize("url", ["tcp://gpu1:23456", "file://{folder}/store"])
def test_init_method_urls(lab, url):
    flags = ["--dist-url", url.format(folder=lab.folder), "--world-size", 3]
    agreed([Doctor(host, *flags, "--rank", rank) for rank, host in enumerate(lab.cluster(3))]).assert_passed()
    assert not list(lab.folder.glob("store*"))


def test_ipv6_only_cluster(lab):
    hosts = [lab.host(name) for name in ("alpha", "beta", "gamma")]
    for number, host in enumerate(hosts, 1):
        host.plug("ib0", "fabric", f"fd42::{number}/64")
        host.resolve({host.name: f"fd42::{number}"})
    Job(hosts, MASTER_ADDR="fd42::1").check().assert_passed()


def test_routed_cluster_with_no_shared_subnet(lab):
    router, *hosts = [lab.host(name) for name in ("router", "left", "right")]
    router.sh("echo 1 > /proc/sys/net/ipv4/ip_forward")
    for number, host in enumerate(hosts, 1):
        router.plug(f"to{number}", f"rack{number}", f"10.{number}.0.254/24")
        host.plug(f"en{number}", f"rack{number}", f"10.{number}.0.1/24")
        host.sh(f"ip route add default via 10.{number}.0.254")
        host.resolve({host.name: f"10.{number}.0.1"})
    Job(hosts, MASTER_ADDR="10.1.0.1").check().assert_passed()


def test_master_address_that_nobody_owns_but_that_leads_to_rank_zero(lab):
    hosts = lab.cluster(3)
    for host in hosts:  # as a Kubernetes Service does
        host.sh("""
            ip route add 10.96.0.0/16 dev eth0
            nft 'add table ip nat; add chain ip nat out { type nat hook output priority -100; }'
            nft 'add rule ip nat out ip daddr 10.96.0.5 tcp dport 29500 dnat to 10.7.0.1'""")
    Job(hosts, MASTER_ADDR="10.96.0.5").check().assert_passed()


def test_unused_bridges_and_extra_networks_are_harmless(lab):
    hosts = lab.cluster(3)
    add_network(hosts[:2], "storage", "10.9.0")
    for number, host in enumerate(hosts):
        host.plug("docker0", f"inside{number}", "172.17.0.1/16")
    Job(hosts).check().assert_passed()


def test_two_interfaces_a_node(lab):
    hosts = lab.cluster(3)
    add_network(hosts, "eth1", "10.8.0")
    Job(hosts, GLOO_SOCKET_IFNAME="eth0,eth1").check().assert_passed()


def test_nodes_with_one_hostname_are_told_apart(lab):
    hosts = lab.cluster(2)
    for host in hosts:
        host.sh("echo worker > /proc/sys/kernel/hostname")
    report = Job(hosts, GLOO_SOCKET_IFNAME="eth0").check()
    report.assert_passed()
    assert report.found("info") == [("duplicate-hostname", ["worker", "worker#2"])]


def test_two_groups_at_once_on_neighbouring_ports(lab):
    hosts = lab.cluster(3)
    groups = [Job(hosts, MASTER_PORT=port).start() for port in ("29500", "29501")]
    for group in groups:
        agreed(group).assert_passed()


def test_sixteen_nodes(lab):
    report = Job(lab.cluster(16)).check()
    report.assert_passed()
    assert len(report["nodes"]) == 16


def test_master_port_that_nat_maps_to_another(lab):
    hosts = lab.cluster(3)
    hosts[0].sh("""
        nft 'add table ip nat; add chain ip nat in { type nat hook prerouting priority -100; }'
        nft 'add rule ip nat in tcp dport 12345 redirect to 29500'""")
    Job(hosts, MASTER_PORT="12345").change(hosts[0], MASTER_PORT="29500").check().assert_passed()


def test_firewall_that_allows_every_port_that_the_kernel_offers_gloo(lab):
    hosts = lab.cluster(2)
    hosts[0].firewall('iifname "eth0" tcp dport 49152-65535 tcp flags & (syn | ack) == syn drop')
    Job(hosts).check().assert_passed()
