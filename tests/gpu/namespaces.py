"""Makes nodes of one machine. It needs root or user namespaces, but no tool.

`wire ADDRESS ADDRESS` holds two networks that a veth pair joins, and nothing else, and prints their files.
`enter HOSTNAME HOSTS NETWORK COMMAND...` runs a command with that hostname, that file as /etc/hosts, and one of those
networks, or with "", the machine's own.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
import time
from pathlib import Path

INTERFACE = "kit0"
CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x4000000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
SIOCGIFFLAGS, SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP, IFF_RUNNING = 0x8913, 0x8914, 0x8916, 0x1, 0x40
RTM_NEWLINK, CREATE_AND_ACKNOWLEDGE = 16, 0x605
IFLA_IFNAME, IFLA_LINKINFO, IFLA_NET_NS_FD, IFLA_INFO_KIND, IFLA_INFO_DATA, VETH_INFO_PEER = 3, 18, 28, 1, 2, 1
libc = ctypes.CDLL(None, use_errno=True)


def call(name, *arguments):
    if getattr(libc, name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def unshare(kinds):
    user, group = os.getuid(), os.getgid()
    if libc.unshare(kinds) == 0:
        return
    call("unshare", CLONE_NEWUSER | kinds)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)


def attribute(kind, content):
    return struct.pack("HH", 4 + len(content), kind) + content + bytes(-len(content) % 4)


def add_veth(other_network):
    link = bytes(16) + attribute(IFLA_IFNAME, INTERFACE.encode() + b"\0")
    peer = attribute(VETH_INFO_PEER, link + attribute(IFLA_NET_NS_FD, struct.pack("I", other_network)))
    body = link + attribute(IFLA_LINKINFO, attribute(IFLA_INFO_KIND, b"veth\0") + attribute(IFLA_INFO_DATA, peer))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(body), RTM_NEWLINK, CREATE_AND_ACKNOWLEDGE, 1, 0) + body)
        if error := -struct.unpack_from("i", kernel.recv(4096), 16)[0]:
            raise OSError(error, f"veth: {os.strerror(error)}")


def control(network, interface, request, content=b""):
    call("setns", network, CLONE_NEWNET)
    with socket.socket() as handle:
        return fcntl.ioctl(handle, request, struct.pack("16s24s", interface.encode(), content))[16:]


def wire(*addresses):
    networks = {}
    for address in addresses:
        unshare(CLONE_NEWNET)
        networks[address] = os.open("/proc/self/ns/net", os.O_RDONLY)
    add_veth(networks[addresses[0]])
    for address, network in networks.items():
        control(network, INTERFACE, SIOCSIFADDR, struct.pack("HH4s", socket.AF_INET, 0, socket.inet_aton(address)))
        for interface in ("lo", INTERFACE):
            control(network, interface, SIOCSIFFLAGS, struct.pack("H", IFF_UP))
    deadline = time.monotonic() + 10
    while not all(control(network, INTERFACE, SIOCGIFFLAGS)[0] & IFF_RUNNING for network in networks.values()):
        if time.monotonic() > deadline:
            raise TimeoutError("the veth pair got no carrier")
        time.sleep(0.02)
    print("wired", *(f"/proc/{os.getpid()}/fd/{network}" for network in networks.values()), flush=True)
    signal.pause()


def enter(hostname, hosts, network, *command):
    if network:
        owner, file = Path(network).parents[1] / "ns/user", os.open(network, os.O_RDONLY)
        if owner.exists() and not owner.samefile("/proc/self/ns/user"):
            call("setns", os.open(owner, os.O_RDONLY), CLONE_NEWUSER)
        call("setns", file, CLONE_NEWNET)
    unshare(CLONE_NEWNS | CLONE_NEWUTS)
    call("mount", b"none", b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None)  # or the next would reach the host
    call("mount", os.fsencode(hosts), b"/etc/hosts", None, ctypes.c_ulong(MS_BIND), None)
    socket.sethostname(hostname)
    os.execvp(command[0], command)


if __name__ == "__main__":
    {"wire": wire, "enter": enter}[sys.argv[1]](*sys.argv[2:])
