"""Whole machines of doubles: the sound ones pass, and each planted fault is named with its part."""

import pytest
from doctor import Doctor, agreed, fitness, slow
from machines import Machine

HGX_GPU_3 = "GPU 3 (0000:5c:00.0, serial 1654823007003)"


def run(lab, machines, *flags, command="smoke"):
    hosts = lab.cluster(len(machines))
    group = ["--master", hosts[0].address, "--nnodes", len(hosts), *flags]
    envs = [machine.install(host) for machine, host in zip(machines, hosts, strict=True)]
    return agreed([Doctor(h, *group, env=e, command=command, timeout=60) for h, e in zip(hosts, envs, strict=True)])


def alarms(report):
    """Without what two cores for sixteen GPUs bring about."""
    return [
        (each["severity"], each["code"], each["nodes"])
        for each in report["findings"]
        if each["severity"] != "info" and each["code"] != "cpu-binding" and "one core" not in str(each["evidence"])
    ]


@pytest.mark.parametrize("name", ["pcie", "desktop", "cloud", "container", slow("hgx")])
def test_a_sound_machine_passes_by_itself(lab, name):
    report = run(lab, [Machine(name)], "--only=compute,collective")
    assert (alarms(report), fitness(report)) == ([], ("gpu1", "", "")), report


@pytest.mark.slow
@pytest.mark.quiet
@pytest.mark.parametrize("name", ["pcie", "desktop", "cloud", "container"])
def test_two_sound_machines_pass_every_stage(lab, name):
    """Without HGX nodes, since the doubles of sixteen GPUs take too long on two cores."""
    report = run(lab, [Machine(name), Machine(name)], "--budget=600")
    assert (alarms(report), fitness(report)) == ([], ("gpu1,gpu2", "", "")), report


def test_seven_gpus_of_eight(lab):
    machine = Machine("hgx")
    machine.unstarted = [machine.visible.pop(3)]
    machine.gpus[3] |= {"answer": 15}
    finding = run(lab, [machine], "--only=compute").blames("gpu-hardware", "gpu1")
    assert "gpu1: the GPU at 0000:5c:00.0 is lost" in finding["evidence"]


def test_a_narrow_gpu_and_a_throttled_one(lab):
    machine = Machine("hgx")
    machine.gpus[3] |= {"host_rate": 13750}
    machine.cuda |= {"lanes@3": 4, "reasons@6": "0x48", "celsius@6": 91, "loaded_clock@6": 1090}
    machine.cublas |= {"speed@6": 55}
    report = run(lab, [machine], "--only=compute")
    assert alarms(report) == [("error", "slow-compute", ["gpu1"]), ("error", "slow-gpu-link", ["gpu1"])], report
    (line,) = report.finding("slow-gpu-link")["evidence"]
    assert (
        HGX_GPU_3 in line and "PCIe link is x4" in line and "reseat" in report.finding("slow-gpu-link")["fix"]["text"]
    )
    (line,) = report.finding("slow-compute")["evidence"]
    assert "GPU 6 (0000:ca:00.0, serial 1654823007006)" in line and "1090 MHz, 91 C" in line and "by heat" in line
    assert (
        "gpu1's GPU 6 computes at 55% of the expected rate; gpu1's GPU 3 copies at 25% of the expected rate"
        in report["summary"]
    )


@pytest.mark.parametrize(
    ("fault", "words"), [({"nvlinks_down": "6,7"}, "down: 6-7"), ({"remap": "failed"}, "failed row remapping")]
)
def test_what_nvml_shows_makes_a_node_unfit(lab, fault, words):
    machine = Machine("hgx")
    machine.gpus[3] |= fault
    machine.cuda["peer"] = "none"  # to save time
    report = run(lab, [machine], "--only=compute")
    (line,) = report.blames("gpu-hardware", "gpu1")["evidence"]
    assert HGX_GPU_3 in line and words in line and fitness(report) == ("", "gpu1", "")


def test_a_gpu_that_is_slow_with_all_peers_is_one_finding(lab):
    machine = Machine("hgx")
    machine.visible = [0, 1, 2, 3]
    machine.data["env"] = {"container": "podman"}
    machine.gpus[3] |= {"peer_rate": 200000}
    (line,) = run(lab, [machine], "--only=compute").finding("slow-gpu-link")["evidence"]
    assert f"between {HGX_GPU_3} and the others: 200 GB/s, where comparable ones get 370 GB/s" in line


def test_a_desktops_slot_is_held_to_the_same_slot_of_its_like(lab):
    machines = [Machine("desktop"), Machine("desktop")]
    machines[1].gpus[1] |= {"host_rate": 1600}
    report = run(lab, machines, "--only=compute")
    assert alarms(report) == [("error", "slow-gpu-link", ["gpu2"])], report


def test_a_lone_gpu_on_too_few_lanes(lab):
    machine = Machine("container")
    machine.visible = [4]
    machine.cuda["lanes"] = 8
    report = run(lab, [machine], "--only=compute")
    assert "has x8 of x16" in report.blames("slow-gpu-link", "gpu1", severity="warning")["evidence"][0]


@pytest.mark.parametrize(
    ("knobs", "code", "words"),
    [
        ({"gdr": 0}, "gpudirect-off", "GPU 1 (0000:ba:00.0, serial 1654823007001) uses mlx5_9 without it"),
        ({"nvls": "unbound"}, "fabric-manager", "failed to bind"),
        ({"nvls": "off"}, "fabric-manager", "offers no multicast"),
    ],
)
def test_a_fast_way_that_nccl_goes_without_on_one_node(lab, knobs, code, words):
    machines = [Machine("container"), Machine("container")]
    machines[1].nccl |= knobs
    report = run(lab, machines, command="check")
    assert alarms(report) == [("warning", code, ["gpu2"])] and words in report.finding(code)["evidence"][-1], report


@pytest.mark.parametrize(
    ("name", "knobs", "code", "variable", "value"),
    [
        ("container", {"fault": "error", "on": "NVLS"}, "fabric-manager", "NCCL_NVLS_ENABLE", "0"),
        ("container", {"fault": "error", "on": "GDRDMA"}, "rdma-path", "NCCL_NET_GDR_LEVEL", "LOC"),
        ("container", {"fault": "error", "on": "IB", "net": "IBext_v8"}, "rdma-path", "NCCL_NET", "Socket"),
        slow("cloud", {"fault": "error", "on": "PCIe"}, "gpu-peer-access", "NCCL_P2P_LEVEL", "NVL"),
    ],
)
def test_the_narrowest_workaround_is_found(lab, name, knobs, code, variable, value):
    machines = [Machine(name), Machine(name)]
    for machine in machines:
        machine.nccl |= knobs
    fix = run(lab, machines, "-e8", command="bench").finding(code)["fix"]
    assert (fix["env"], fix["verified"]) == ({node: {variable: value} for node in ("gpu1", "gpu2")}, True)
    assert "ACS" not in fix["text"] or code == "rdma-path"


@pytest.mark.parametrize(("level", "severity"), [({}, "warning"), ({"NCCL_P2P_LEVEL": "NVL"}, "info")])
def test_a_peer_copy_that_nccl_would_not_make_is_no_error(lab, level, severity):
    machine = Machine("pcie")
    machine.cuda |= {"peer@2": "wrong"}
    machine.data["env"] = level
    finding = run(lab, [machine], "-e8", command="bench").finding("gpu-peer-access")
    assert finding["severity"] == severity and "iommu=pt" in finding["fix"]["text"] and not finding["fix"]["env"]


@pytest.mark.quiet
def test_a_node_whose_own_allreduce_is_slow(lab):
    machines = [Machine("container"), Machine("container")]
    for machine, rate in zip(machines, (40, 16), strict=True):
        machine.nccl["rate"] = rate
    report = run(lab, machines, "--only=collective")
    assert alarms(report) == [("error", "slow-gpu-link", ["gpu2"])] and fitness(report) == ("gpu1", "gpu2", ""), report


@pytest.mark.quiet
@pytest.mark.parametrize("is_slow", [True, slow(False)])
def test_bench_expects_the_sum_of_the_cards_and_names_the_slow_one(lab, is_slow):
    machines = [Machine("container") for _ in range(2)]
    for machine in machines:
        machine.nccl["send_rate"] = 40
    machines[1].nccl["send_rate@1"] = 10 if is_slow else 40
    report = run(lab, machines, "-b4M", "-e4M", "-n1", "-w0", command="bench")
    (series,) = report["bench"]["series"]
    assert series["expected_busbw"] == pytest.approx(0.02 if is_slow else 0.08, rel=0.2), report
    if is_slow:
        assert (
            "gpu2's GPU 1 (0000:ba:00.0, serial 1654823007001) on mlx5_9 ->"
            in report.finding("slow-link")["evidence"][0]
        )
    assert is_slow or not alarms(report)


def test_bench_holds_one_node_to_its_copies_only_at_sizes_that_can_tell(lab):
    report = run(lab, [Machine("container")], "-b4M", "-e4M", "-n1", "-w0", command="bench")
    assert "Sizes under 1 GiB show latency" in report.text
