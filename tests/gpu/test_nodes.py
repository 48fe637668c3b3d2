"""What the doctor does between nodes. Two hostnames make two nodes of this machine, which share its first GPU."""

import sys

import pytest
from machine import last_line
from namespaces import INTERFACE
from rig import HERE, free_port

NAMES = ["node1", "node2"]
ADDRESSES = ["10.7.0.1", "10.7.0.2"]  # on a wire that leads nowhere else
NAMESPACES = [sys.executable, HERE / "namespaces.py"]


class Nodes:
    """Each has a network of its own where the kernel has veth. Otherwise they share the machine's loopback."""

    def __init__(self, rig):
        self.rig, self.hosts = rig, rig.folder / "hosts"
        wire = rig.start("wire", *NAMESPACES, "wire", *ADDRESSES)
        rig.until(lambda: wire.has_ended() or wire.output.startswith("wired"), "the wire")
        self.why_no_wire = (last_line(wire.output) or "it ended") if wire.has_ended() else ""
        self.addresses = ["127.0.0.1"] * 2 if self.why_no_wire else ADDRESSES
        self.networks = [""] * 2 if self.why_no_wire else wire.output.split()[1:]
        self.hosts.write_text("127.0.0.1 localhost\n" + "".join(map("{} {}\n".format, self.addresses, NAMES)))
        trial = rig.start("enter", *self.prefix(0), "true")
        if rig.finish(trial) != 0:
            pytest.skip(f"a hostname of its own needs root or user namespaces: {last_line(trial.output)}")

    def prefix(self, node):
        return [*NAMESPACES, "enter", NAMES[node], self.hosts, self.networks[node]]

    def __call__(self, command, *flags, env=None):
        """Runs a doctor on each, with the variables that `env` has for it, and returns their report."""
        group = [f"--master={self.addresses[0]}:{free_port()}", "--nnodes=2", "--nproc-per-node=1", *flags]
        common = {} if self.why_no_wire else dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], INTERFACE)
        doctors = [
            self.rig.start_doctor(command, *group, prefix=self.prefix(i), env=common | (env or {}).get(name, {}))
            for i, name in enumerate(NAMES)
        ]
        return self.rig.agreed(doctors)


@pytest.fixture
def nodes(rig):
    return Nodes(rig)


def test_nccl_runs_on_each_node_and_then_on_both(nodes):
    report = nodes("check")
    report.assert_sound("gpu", "nccl", "support")
    assert sorted(node["name"] for node in report["nodes"]) == NAMES
    devices = report["facts"]["devices"]
    assert [trial["run"]["ranks"] for trial in [*devices["nccl_nodes"], devices["nccl_group"]]] == [1, 1, 2]
    assert report["nccl_transports"] == ["sockets"]


@pytest.mark.deadline(200)
def test_smoke_runs_every_stage(nodes):
    report = nodes("smoke", "--budget", 120)
    assert (report.codes("error"), report["smoke"]["bad"]) == ([], []), report.text
    report.assert_sound("links", "compute", "collective", "train")
    assert report["smoke"]["figures"]["group"] == "NCCL on 2 ranks of 2 nodes"
    assert [each["device"] for each in report["smoke"]["compute"]] == ["cpu", "cuda:0"] * 2


def test_a_wrong_interface_gets_a_fix_that_works(nodes):
    if nodes.why_no_wire:
        pytest.skip(f"it needs a network for each node: {nodes.why_no_wire}")
    report = nodes("check", env={"node2": {"NCCL_SOCKET_IFNAME": "absent0"}})
    assert report.codes("error") == ["interface-not-found"], report.text
    finding = report.finding("interface-not-found")
    assert finding["nodes"] == ["node2"] and "NCCL passes on 2 ranks" in finding["fix"]["tried"], report.text
    assert finding["fix"]["env"] == {"node2": {"NCCL_SOCKET_IFNAME": INTERFACE}}
    nodes("check", env=finding["fix"]["env"]).assert_sound("nccl")


def test_a_sweep_measures_the_hop_between_them(nodes):
    report = nodes("bench", "-b", "8M", "-e", "8M", "-n", 3)
    report.assert_sound("bench")
    bench = report["bench"]
    assert bench["transports"] == ["sockets"]
    # Between two ranks, an allreduce sends each byte once each way.
    assert 0.1 < bench["series"][0]["busbw"] / bench["point_to_point"] < 5


def test_a_node_whose_gpu_is_hidden_is_named(nodes):
    report = nodes("check", "--backend=nccl", env={"node2": {"CUDA_VISIBLE_DEVICES": ""}})
    assert report.codes("error") == ["backend-unavailable"], report.text
    assert report.finding("backend-unavailable")["nodes"] == ["node2"]
