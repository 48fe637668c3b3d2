"""Ways to break a lab's network."""

import sys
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
