"""Networks as clouds, containers and clusters with several cards have them."""

import sys

import pytest
from doctor import BRIEF, Doctor, Job, agreed, rank_env, wait_for_listener
from lab import wait_for

# It takes redirected connections and, as a sidecar does, passes them to loopback; or it forwards one port.
PROXY = """
import socket, struct, sys, threading
def pump(source, sink):
    with source, sink:
        while data := source.recv(65536):
            sink.sendall(data)
def serve(near):
    _, port = struct.unpack_from("!HH", near.getsockopt(socket.SOL_IP, 80, 16)) if sys.argv[2] == "127.0.0.1" else (0, 29500)
    with near:
        far = socket.create_connection((sys.argv[2], port))
        threading.Thread(target=pump, args=(far.dup(), near.dup())).start()
        pump(near, far)
listener = socket.create_server(("", int(sys.argv[1])))
while True:
    threading.Thread(target=serve, args=(listener.accept()[0],)).start()
"""  # noqa: E501


def behind_nat(lab, number, forwarded, loops_back=True):
    """gpuN at 172.2N.0.2, behind a gateway that is 10.7.0.N on the lab's network."""
    host, gateway = lab.host(f"gpu{number}"), lab.host(f"gateway{number}")
    inside, outside = f"172.2{number}.0.2", f"10.7.0.{number}"
    host.plug("eth0", f"inside{number}", f"{inside}/24")
    host.resolve({host.name: inside})
    host.sh(f"ip route add default via 172.2{number}.0.1")
    gateway.plug("in0", f"inside{number}", f"172.2{number}.0.1/24")
    gateway.plug("out0", "lan", f"{outside}/24")
    gateway.sh(f"""
        echo 1 > /proc/sys/net/ipv4/ip_forward; ip route add blackhole default
        nft 'add table ip nat; add chain ip nat pre {{ type nat hook prerouting priority -100; }}'
        nft 'add chain ip nat post {{ type nat hook postrouting priority 100; }}'
        nft 'add rule ip nat post {f"ip saddr {inside}" if loops_back else "oifname out0"} snat to {outside}'""")
    if forwarded == "by a proxy":
        gateway.start(sys.executable, "-c", PROXY, 29500, inside)
        wait_for_listener(gateway, 29500)
    elif forwarded:
        gateway.sh(f"nft 'add rule ip nat pre ip daddr {outside} {forwarded} dnat to {inside}'")
    return host


def plain(lab, number):
    host = lab.host(f"gpu{number}")
    host.plug("eth0", "lan", f"10.7.0.{number}/24")
    host.sh("ip route add default via 10.7.0.254 onlink dev eth0")
    host.resolve({host.name: f"10.7.0.{number}"})
    return host


def test_machines_with_public_addresses_in_two_clouds(lab):
    hosts = [behind_nat(lab, number, "meta l4proto tcp") for number in (1, 2)]
    report = Job(hosts).check(timeout=BRIEF)
    finding = report.blames("unreachable-address", "gpu1", "gpu2")
    assert "Others know gpu1 as 10.7.0.1, which is none of its own addresses" in finding["evidence"]
    assert "VPN" in finding["fix"]["text"] and "firewall" not in report.text and "luck" not in report.text


@pytest.mark.parametrize("forwarded", ["tcp dport 29500", "by a proxy"], ids=["docker", "wsl"])
def test_a_master_whose_port_alone_is_forwarded(lab, forwarded):
    hosts = [behind_nat(lab, 1, forwarded), plain(lab, 2)]
    report = Job(hosts).check(timeout=BRIEF)
    (finding,) = report["findings"]
    assert (finding["code"], finding["nodes"]) == ("unreachable-address", ["gpu1"])
    assert "--network=host" in finding["fix"]["text"] and "Others know gpu2" not in report.text


def test_a_master_that_cant_reach_its_own_public_address(lab):
    hosts = [behind_nat(lab, 1, "meta l4proto tcp", loops_back=False), plain(lab, 2)]
    job = Job(hosts)
    assert "behind NAT" in job.check(timeout=BRIEF).finding("master-unreachable")["summary"]
    report = job.change(hosts[0], MASTER_ADDR="172.21.0.2").check(timeout=BRIEF)
    assert report.stage("rendezvous")["status"] == "pass"


def test_a_worker_in_a_container(lab):
    hosts = [plain(lab, 1), behind_nat(lab, 2, None)]
    (finding,) = Job(hosts).check(timeout=BRIEF)["findings"]
    assert (finding["nodes"], "NAT" in finding["summary"]) == (["gpu2"], True)


def test_a_sidecar_on_one_node(lab):
    hosts = lab.cluster(3)
    hosts[1].start(sys.executable, "-c", PROXY, 15006, "127.0.0.1")
    wait_for_listener(hosts[1], 15006)
    hosts[1].sh("""
        nft 'add table ip mesh; add chain ip mesh pre { type nat hook prerouting priority -100; }'
        nft 'add rule ip mesh pre meta l4proto tcp redirect to :15006'""")
    assert "sidecar" in Job(hosts).check(timeout=BRIEF).blames("unreachable-address", "gpu2")["summary"]


def test_a_firewall_that_rejects_the_nodes_own_address(lab):
    (host,) = lab.cluster(1)
    host.firewall("ip daddr 10.7.0.1 tcp flags & (syn | ack) == syn reject with tcp reset")
    report = Doctor(host, "--standalone", "--nproc-per-node=2", timeout=BRIEF).report()
    assert "own address" in report.blames("port-blocked", "gpu1")["summary"]
    Doctor(host, "--standalone", "--nproc-per-node=2", env=report.fix_for(host)).report().assert_passed()


def overlapping(lab, rp_filter, odd=1):
    """Besides eth0, two cards in one subnet. One node's first route is by the card that the job doesn't name."""
    hosts = lab.cluster(2)
    for number, host in enumerate(hosts):
        cards = [("ib0", f"10.8.0.{number + 1}/16"), ("eth1", f"10.8.1.{number + 1}/16")]
        for card, address in cards[:: -1 if number == odd else 1]:
            host.plug(card, f"net-{card}", address)
        host.sh(f"echo {rp_filter} | tee /proc/sys/net/ipv4/conf/*/rp_filter")
    return hosts


@pytest.mark.parametrize("odd", [0, 1], ids=["answering", "dialling"])
def test_a_route_by_another_card(lab, odd):
    hosts = overlapping(lab, rp_filter=2, odd=odd)
    job = Job(hosts, GLOO_SOCKET_IFNAME="ib0")
    finding = job.check().blames("route-mismatch", hosts[odd].name, severity="warning")
    assert finding["summary"].endswith("the address of ib0, but the route to other nodes leaves by eth1")
    hosts[odd].sh(f"ip route add 10.8.0.{2 - odd} dev ib0")
    job.check().assert_passed()


def test_routes_by_source_serve_only_the_node_that_answers(lab):
    hosts = overlapping(lab, rp_filter=2, odd=0)
    hosts[0].sh("ip route add 10.8.0.0/16 dev ib0 table 7; ip rule add from 10.8.0.1 table 7")
    Job(hosts, GLOO_SOCKET_IFNAME="ib0").check().assert_passed()


def test_strict_rp_filter_is_not_taken_for_a_firewall(lab):
    hosts = overlapping(lab, rp_filter=1)
    job = Job(hosts, GLOO_SOCKET_IFNAME="ib0")
    report = job.check(timeout=BRIEF)
    assert "rp_filter" in report.blames("route-mismatch", "gpu2")["summary"]
    job.assert_cured_by(report)


def test_strict_rp_filter_that_keeps_the_doctors_apart(lab):
    master, worker = (each.report() for each in Job(overlapping(lab, 1), MASTER_ADDR="10.8.0.1").start(timeout=BRIEF))
    assert "wrong card" in worker.blames("master-unreachable")["summary"] and "no such host" not in worker.text
    assert any("rp_filter" in line for line in master.blames("missing-ranks")["evidence"])


def test_a_dead_name_server_slows_the_start(lab):
    hosts = lab.cluster(2)
    silent = "import socket, time; s = socket.socket(type=2); s.bind(('127.0.0.1', 53)); print(flush=1); time.sleep(99)"
    server = hosts[1].start(sys.executable, "-c", silent)
    wait_for(lambda: server.out)
    for name, text in {"resolv.conf": "nameserver 127.0.0.1\n", "nsswitch.conf": "hosts: files dns\n"}.items():
        (lab.folder / name).write_text(text)
        hosts[1].sh(f"mount --bind {lab.folder / name} /etc/{name}")
    finding = Job(hosts).check().blames("slow-reverse-lookup", "gpu2", severity="warning")
    assert "::ffff:10.7.0.1 in /etc/hosts" in finding["fix"]["text"]
    hosts[1].resolve({"master": "::ffff:10.7.0.1"})
    Job(hosts).check().assert_passed()


@pytest.mark.parametrize("length", [63, 64])
def test_the_longest_hostname(lab, length):
    hosts = lab.cluster(2)
    hosts[1].name = "n" * length
    hosts[1].sh(f"printf {hosts[1].name} > /proc/sys/kernel/hostname")
    hosts[1].resolve({hosts[1].name: hosts[1].address})
    job = Job(hosts)
    report = job.check()
    assert report.found("error") == [("hostname-unresolved", [hosts[1].name])] * (length == 64)
    job.assert_cured_by(report)


def test_unsetting_the_interface_is_tried(lab):
    hosts = [lab.host(f"gpu{number}") for number in (1, 2)]
    for number, host in enumerate(hosts, 1):
        host.plug("uplink", "lan", f"fe80::{number}/64")
        host.sh(f"""ip address add 10.7.0.{number}/32 dev lo
            ip -4 route add default via inet6 fe80::{3 - number} dev uplink""")
        host.resolve({host.name: f"10.7.0.{number}"})
    job = Job(hosts, GLOO_SOCKET_IFNAME="lo")
    report = job.check()
    assert [report.fix_for(host) for host in hosts] == [{"GLOO_SOCKET_IFNAME": None}] * 2
    job.assert_cured_by(report)


def test_ranks_that_each_picked_a_port(lab):
    (host,) = lab.cluster(1)
    ports = ["41000", "52000"]
    envs = [rank_env(rank, 2, MASTER_ADDR="127.0.0.1", MASTER_PORT=port) for rank, port in enumerate(ports)]
    first, second = [doctor.report() for doctor in [Doctor(host, env=env, timeout=BRIEF) for env in envs]]
    assert any("Port 41000 looks like" in line for line in first.blames("missing-ranks")["evidence"])
    assert "another master port than 52000" in second.blames("master-not-local", "gpu1")["fix"]["text"]


@pytest.mark.quiet
def test_a_link_at_a_hundredth_of_its_stated_speed(lab):
    hosts = lab.cluster(2)
    for host in hosts:
        host.shape("eth0", "100mbit")
    assert "state 10 Gbit/s" in Job(hosts).check().blames("slow-link", severity="warning")["summary"]


def test_a_pass_is_short_unless_asked(lab):
    hosts = lab.cluster(4)
    short, long = (agreed(Job(hosts).start(*flags)).text for flags in ([], ["-v"]))
    assert len([line for line in short.splitlines() if line]) <= 16, short
    assert ("What PyTorch supports" in short, "What PyTorch supports" in long) == (False, True)
