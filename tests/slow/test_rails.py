"""Nodes with several rails: real libibverbs on Soft-RoCE, under the sysfs of a described machine.

Each rail is a wire of its own, so a port that is paired with the wrong one reaches nothing.
"""

import json
import os
import shlex
from pathlib import Path

import pytest
from doctor import BINARY, Report
from guest import Guest
from machines import Machine, write


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    guest = Guest(Path(os.environ["GUEST_KERNEL"]), tmp_path_factory.mktemp("guest"))
    guest.sh("ip link set lo up; ip address add 192.0.2.1/24 dev lo; echo 1 > /proc/sys/net/ipv4/conf/all/accept_local")
    yield guest
    guest.close()


def wire(guest, pairs, address):
    """Each pair is the names of one rail's two devices, and whether the rail is up."""
    lines = [
        "for name in $(ls /sys/class/infiniband); do rdma link delete $name; done",
        "ip link delete group 7 || true",
    ]
    for rail, (*names, is_up) in enumerate(pairs):
        lines.append(f"ip link add w{rail}n0 group 7 type veth peer name w{rail}n1")
        for node, name in enumerate(names):
            lines.append(f"ip address add {address(rail, node)} dev w{rail}n{node}")
            lines += [f"ip link set w{rail}n{node} up"] * is_up
            lines.append(f"rdma link add {name} type rxe netdev w{rail}n{node}")
    active = 2 * sum(is_up for *_, is_up in pairs)
    guest.sh(
        "\n".join(
            [*lines, f"timeout 30 sh -c 'until [ $(rdma link | grep -c ACTIVE) = {active} ]; do sleep 0.1; done'"]
        )
    )


def run(guest, setups, envs, *words):
    lines = []
    for node, (setup, env) in enumerate(zip(setups, envs, strict=True)):
        variables = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", **env}
        doctor = ["env", *(f"{name}={value}" for name, value in variables.items()), BINARY, *words]
        doctor += ["--master=192.0.2.1", "--nnodes=2", "--timeout=100", f"--json=/mnt/{node}.json"]
        inside = f"{setup}\nhostname node{node + 1}; exec {shlex.join(doctor)}"
        lines.append(f"timeout 280 unshare --uts --mount bash -ec {shlex.quote(inside)} > {node}.txt 2>&1 &")
    guest.sh("\n".join(["rm -f 0.json 1.json", *lines, "wait"]))
    text = (guest.shared / "0.txt").read_text()
    assert (guest.shared / "0.json").exists(), text
    if os.environ.get("SHOW_REPORTS"):
        print(text)
    return Report(json.loads((guest.shared / "0.json").read_text()), text)


def paired(report):
    """The devices that passed a test from node1 to node2."""
    facts = report["facts"]

    def device(member, rail):
        return facts["roster"][member]["host"]["rdma"]["ports"][rail["port"]]["device"]

    tests = [each for each in facts["devices"]["rdma"]["tests"] if facts["roster"][each["from"]]["node"] == "node1"]
    assert {each["result"]["outcome"] for each in tests} == {"passed"}, report
    return {(device(each["from"], each["from_rail"]), device(each["to"], each["to_rail"])) for each in tests}


def test_two_ports_a_node_are_paired_by_their_subnets(guest):
    wire(guest, [("a0", "b1", True), ("a1", "b0", True)], lambda rail, node: f"198.51.100.{16 * rail + node + 1}/28")
    envs = [{"NCCL_IB_HCA": "a0,a1"}, {"NCCL_IB_HCA": "b0,b1"}]
    assert paired(run(guest, ["", ""], envs, "check")) == {("a0", "b1"), ("a1", "b0")}
    links = run(guest, ["", ""], envs, "smoke", "--only=links", "--budget=60")["smoke"]["links"]
    assert {(each["network"], each["from"]) for each in links if each["network"] != "TCP" and each["bandwidth"]} == {
        (rail, node) for rail in ("a0:1", "a1:1") for node in ("node1", "node2")
    }


def as_a_node(guest, machine, name):
    """Its sysfs has only its own RDMA devices, each in its PCI slot and with its stated rate."""
    tree, seen = guest.shared / name, Path("/mnt", name)
    mounts = machine.write_tree(tree, seen)
    script = []
    for port in machine.ports:
        device = port["name"]
        write(tree / "infiniband" / device / "ports/1/rate", f"{port['rate']} Gb/sec")
        (tree / "infiniband" / device / "device").symlink_to(seen / "devices" / port["path"])
        script.append(f"""
            real=$(realpath /sys/class/infiniband/{device})
            for part in node_type node_guid ports/1/gids ports/1/gid_attrs; do
              ln -s $real/$part {seen}/infiniband/{device}/$part
            done
            verbs=$(basename $(dirname $(grep -lx {device} /sys/class/infiniband_verbs/*/ibdev)))
            touch {seen}/dev/infiniband/$verbs; mount --bind /dev/infiniband/$verbs {seen}/dev/infiniband/$verbs""")
    return "\n".join([*script, f"mount --bind {seen}/infiniband /sys/class/infiniband", mounts])


def run_on(guest, name, kind, *flags, plant=lambda machine: None):
    """The second node's names are in the other order, and all ports are in one subnet."""
    machines = [Machine(kind), Machine(kind)]
    for number, port in enumerate(machines[1].ports):
        port["name"] = f"mlx5_{40 - number}"
    ports = zip(machines[0].ports, machines[1].ports, strict=True)
    pairs = [(one["name"], other["name"], not one.get("down")) for one, other in ports]
    wire(guest, pairs, lambda rail, node: f"198.51.100.{2 * rail + node + 1}/24")
    plant(machines[1])
    setups = [as_a_node(guest, machine, f"{name}{node}") for node, machine in enumerate(machines)]
    report = run(guest, setups, [machine.env() for machine in machines], "bench", "-e8", "-n1", *flags)
    alarms = [
        each for each in report["findings"] if each["severity"] != "info" and each["stage"] in ("gpu", "rdma", "nccl")
    ]
    return report, alarms, {(one, other) for one, other, _ in pairs[:8]}


# An emulated CPU would take many minutes over the NCCL double's 16 ranks.
WITHOUT_NCCL = ["--backend=gloo", "--device=cuda"]


def test_eight_rails_are_paired_by_their_slots_and_the_spare_ports_are_left(guest):
    report, alarms, rails = run_on(guest, "sound", "hgx", *WITHOUT_NCCL)
    assert (alarms, paired(report)) == ([], rails), report
    assert "2 other active ports" in report.stage("rdma")["detail"]


def test_a_container_uses_the_rails_of_its_two_gpus_and_should_have_gpudirect(guest):
    def plant(machine):
        machine.nccl["gdr"] = 0

    report, alarms, _ = run_on(guest, "container", "container", plant=plant)
    assert [(each["code"], each["nodes"]) for each in alarms] == [("gpudirect-off", ["node2"])], report
    assert "they share a PCIe switch" in alarms[0]["evidence"][0]
    assert paired(report) == {("mlx5_6", "mlx5_36"), ("mlx5_9", "mlx5_35")}


def test_a_rail_at_half_rate_and_a_card_that_is_gone(guest):
    def plant(machine):
        machine.ports[2]["rate"] = 200
        del machine.ports[5]

    report, alarms, rails = run_on(guest, "faulty", "hgx", *WITHOUT_NCCL, plant=plant)
    assert [(each["severity"], each["code"], each["nodes"]) for each in alarms] == [
        ("warning", "rdma-path", ["node2"]),
        ("warning", "slow-link", ["node2"]),
    ], report
    assert "no rail beside GPU 5 (0000:ba:00.0" in alarms[0]["evidence"][0] and "card is gone" in alarms[0]["summary"]
    assert "mlx5_38:1, beside GPU 2 (0000:4b:00.0" in alarms[1]["evidence"][0]
    assert paired(report) == rails - {("mlx5_9", "mlx5_35")}
