"""Ways to break a lab's network."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from lab import Host, wait_for


def advertise_ipv6(host: Host) -> None:
    """The host resolves its own name to an IPv6 address, though its interface has IPv4 first."""
    address = "fd07::" + host.address.rsplit(".", 1)[1]
    host.sh(f"ip address add {address}/64 dev eth0")
    host.resolve({host.name: address})


def advertise_docker_bridge(host: Host) -> None:
    host.plug("docker0", f"inside{host.lab.next_number()}", "172.17.0.1/16")
    host.resolve({host.name: "172.17.0.1"})


def block_ephemeral_ports(host: Host, how: str = "drop") -> None:
    host.firewall(f'iifname "eth0" tcp dport 32768-60999 tcp flags & (syn | ack) == syn {how}')


def drop_large_frames(hosts: list[Host], victim: Host) -> None:
    """The victim's switch port carries less than the hosts' MTU."""
    for host in hosts:
        host.sh("ip link set eth0 gso_max_segs 1")  # an offloaded packet would pass whatever its size
    victim.lab.switch.sh(f"ip link set {victim.lab.ports[victim]} mtu 1400")


def corrupt_large_packets(host: Host) -> None:
    """Puts a faulty card between the host and the switch. The kernel edits no payloads in a user namespace."""
    lab = host.lab
    card = lab.host("card")
    card.plug("outer", "lan")
    lab.switch.sh(f"ip link set {lab.ports[host]} netns {card.pid}")
    card.sh(f"ip link set {lab.ports[host]} up")
    relay = card.start(sys.executable, Path(__file__).with_name("faulty_card.py"), lab.ports[host], "outer")
    wait_for(lambda: relay.out)


def forget_idle_connections(host: Host) -> None:
    host.firewall("ct state invalid drop")
    host.sh("""
        echo 0 > /proc/sys/net/netfilter/nf_conntrack_tcp_loose
        echo 1 > /proc/sys/net/netfilter/nf_conntrack_tcp_timeout_established""")


def add_network(hosts: list[Host], interface: str, prefix: str) -> None:
    for number, host in enumerate(hosts, 1):
        host.plug(interface, f"net-{interface}", f"{prefix}.{number}/24")


def shape_all(hosts: list[Host], rate: str = "200mbit") -> None:
    """Each link carries this much in each direction."""
    for host in hosts:
        host.shape("eth0", rate)
        slow_inbound(host, rate)


def slow_inbound(host: Host, rate: str) -> None:
    host.lab.switch.sh(f"tc qdisc replace dev {host.lab.ports[host]} root tbf rate {rate} burst 256kb latency 50ms")


def move_to_another_rack(hosts: Iterable[Host], uplink: str) -> None:
    """Behind a second switch, whose link to the first carries this much in each direction."""
    ports = [(host.lab.switch, host.lab.ports[host]) for host in hosts]
    switch = ports[0][0]
    switch.sh(f"""
        ip link add rack up type bridge mcast_snooping 0
        ip link add trunk0 up master lan type veth peer name trunk1
        ip link set trunk1 up master rack
        for end in trunk0 trunk1; do tc qdisc add dev $end root tbf rate {uplink} burst 256kb latency 50ms; done""")
    for _, port in ports:
        switch.sh(f"ip link set {port} master rack")


def share_a_hypervisor(one: Host, other: Host, rate: str | None = None) -> None:
    """Their traffic to each other passes neither's port, and so none of its limits."""
    one.lab.switch.sh(f"ip link add inner netns {one.pid} type veth peer name inner netns {other.pid}")
    for host, peer in ((one, other), (other, one)):
        host.sh(f"ip link set inner up; ip route add {peer.address} dev inner src {host.address}")
        if rate:
            host.shape("inner", rate)


def slow_pair(one: Host, other: Host, rate: str, otherwise: str = "200mbit") -> None:
    for host, peer in ((one, other), (other, one)):
        host.sh(f"""
            tc qdisc replace dev eth0 root handle 1: htb default 1
            tc class add dev eth0 parent 1: classid 1:1 htb rate {otherwise} burst 256kb cburst 256kb quantum 60000
            tc class add dev eth0 parent 1: classid 1:2 htb rate {rate} burst 64kb cburst 64kb quantum 60000""")
        host.firewall(f"ip daddr {peer.address} meta priority set 1:2", hook="output")


def lose_packets(host: Host, percent: int) -> None:
    """Of those that it receives."""
    host.firewall(f'iifname "eth0" numgen random mod 100 < {percent} drop')


def keep_cpus_busy(host: Host) -> None:
    """Until the lab is closed, or for ten minutes."""
    for _ in range(2 * len(os.sched_getaffinity(0))):
        host.start("timeout", 600, "sh", "-c", "while :; do :; done")


def feign_cpu_load(host: Host) -> None:
    """The host looks busy for a minute. Real load would slow the other hosts too, which share its cores."""
    script = """
import os, sys, time
names = ["cpu ", *(f"cpu{number}" for number in range(os.cpu_count()))]
file = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
for ticks in range(6000):
    os.pwrite(file, "".join(f"{name} {ticks:09} 0 0 0 0 0 0 0 0 0\\n" for name in names).encode(), 0)
    time.sleep(0.01)"""
    stat = host.lab.new_file("stat")
    host.start(sys.executable, "-c", script, stat)
    wait_for(lambda: stat.exists() and stat.stat().st_size)
    host.sh(f"mount --bind {stat} /proc/stat")


def hide_cpu_load(hosts: list[Host]) -> None:
    """The hosts look idle, whatever else this machine does."""
    frozen = hosts[0].lab.new_file("stat")
    frozen.write_text(Path("/proc/stat").read_text())
    for host in hosts:
        host.sh(f"mount --bind {frozen} /proc/stat")
