"""GPUs that are dead, missing, hidden or not NVIDIA's, on hosts with a made-up PCI bus and /dev."""

import pytest
from doctor import Doctor, agreed, fitness, smoke
from gpus import H100, doubles, fit, nvidia_files, run_group

UNDRIVEN = {name: text for name, text in H100.items() if name != "driver"}
MI300 = {"vendor": "0x1002", "class": "0x120000", "device": "0x74a1", "driver": "amdgpu", "drm/renderD128/dev": ""}
RADEON = {**MI300, "class": "0x030000", "mem_info_vram_total": 24 << 30}
ROCM_FILES = ["kfd", "dri/renderD128"]
NO_DRIVER = {"GPU_DOUBLE": ""}
CONTAINER = {"container": "podman"}
QUICK = {"check": [], "bench": ["-e", "1K"], "train": ["--steps", 2], "smoke": ["--only", "compute"]}


def run_on(lab, cards, files, *flags, env, command="check"):
    (host,) = lab.cluster(1)
    fit(host, cards, files)
    return agreed([Doctor(host, *QUICK[command], *flags, env=env, command=command)])


@pytest.mark.parametrize("command", QUICK)
@pytest.mark.parametrize("left", [0, 7])
def test_dead_gpus_fail_every_command(lab, command, left):
    report = run_on(lab, [H100] * 8, nvidia_files(8), env=doubles(f"gpus={left}"), command=command)
    assert report.found("error") == [("gpu-hardware", ["gpu1"])], report
    assert ("gpu1 lacks 0000:17:00.0" in report.finding("gpu-hardware")["evidence"]) == (left == 7)
    assert command != "smoke" or fitness(report) == ("", "gpu1", "")


@pytest.mark.parametrize(
    ("cards", "files", "env", "code"),
    [
        ([H100] * 4, 4, doubles("gpus=3", CUDA_VISIBLE_DEVICES="0,1,2,3"), "gpu-hardware"),
        ([H100] * 4, 4, doubles("gpus=0", CUDA_VISIBLE_DEVICES="0,1"), "gpu-hardware"),
        ([H100] * 8, 2, doubles("gpus=1", **CONTAINER), "gpu-hardware"),
        ([UNDRIVEN] * 8, 0, doubles("gpus=0"), "gpu-driver"),
        ([H100], 1, doubles("init=101"), "gpu-driver"),
    ],
)
def test_a_mask_or_a_container_doesnt_excuse_a_dead_gpu(lab, cards, files, env, code):
    assert run_on(lab, cards, nvidia_files(files), env=env).found("error") == [(code, ["gpu1"])]


@pytest.mark.parametrize(
    ("cards", "files", "env"),
    [
        ([H100] * 8, 8, doubles("gpus=8", CUDA_VISIBLE_DEVICES="5")),
        ([H100] * 8, 8, doubles("gpus=8", CUDA_VISIBLE_DEVICES="")),
        ([H100] * 8, 1, doubles("gpus=1", **CONTAINER)),
        ([H100] * 8, 0, doubles("gpus=0", **CONTAINER)),
        ([H100, {**H100, "driver": "vfio-pci"}], 1, doubles("gpus=1")),
    ],
)
def test_hidden_gpus_are_not_accused(lab, cards, files, env):
    run_on(lab, cards, nvidia_files(files), env=env).assert_passed()


def test_gpus_that_the_job_may_not_open_are_not_accused(lab):
    """A cgroup needs root, and the modes of the files have the same effect on access()."""
    (host,) = lab.cluster(1)
    fit(host, [H100] * 4, nvidia_files(4))
    host.sh("chmod 0 /dev/nvidia[1-3]")
    powerless = ["setpriv", "--bounding-set=-all", "--securebits=+noroot"]
    report = agreed([Doctor(host, env=doubles("gpus=1"), prefix=powerless)])
    report.assert_passed()
    assert report["facts"]["roster"][0]["host"]["cuda"]["forbidden_files"] == 3


def test_gpus_without_a_driver_library_are_untested(lab):
    report = run_on(lab, [H100], nvidia_files(1), env=NO_DRIVER, command="smoke")
    if not report["nodes"][0]["gpus"]:  # or this machine has a real one
        assert (report["verdict"], fitness(report)) == ("incomplete", ("", "", "gpu1"))


@pytest.mark.parametrize(("knobs", "code"), [("gpus=0", "gpu-hardware"), ("init=999", "gpu-driver")])
def test_the_gpus_of_the_other_nodes_are_still_tested(lab, knobs, code):
    hosts = lab.cluster(3)
    for host in hosts:
        fit(host, [H100], nvidia_files(1))
    env = doubles("version=12080")
    report = smoke(hosts, "--only", "compute,collective", env=env, odd={hosts[2]: doubles(knobs)})
    assert (report.found("error"), fitness(report)) == ([(code, ["gpu3"])], ("gpu1,gpu2", "gpu3", ""))
    assert [each["node"] for each in report["smoke"]["compute"] if each["device"] == "cuda:0"] == ["gpu1", "gpu2"]
    assert "NCCL on 2 ranks" in report.stage("collective")["detail"]


def test_a_gpu_that_left_the_bus_shows_beside_peers(lab):
    hosts = lab.cluster(2)
    for host, count in zip(hosts, (3, 2), strict=True):
        fit(host, [H100] * count, nvidia_files(count))
    report = run_group(hosts, env=doubles("gpus=3"), odd=doubles("gpus=2"))
    assert report.blames("gpu-hardware", "gpu2")["evidence"] == ["gpu2 has 2 x Test double, where its peers have 3"]


@pytest.mark.parametrize(
    ("command", "card", "flags"),
    [
        ("check", MI300, ["--standalone", "--nproc-per-node=gpu"]),
        ("check", MI300, ["--backend=nccl"]),
        ("check", RADEON, []),
        ("check", {"vendor": "0x1da3", "class": "0x120000"}, []),
        ("check", {"vendor": "0x8086", "class": "0x038000"}, []),
        *((command, MI300, []) for command in ("bench", "train", "smoke")),
    ],
)
def test_an_accelerator_that_cant_be_tested_is_no_pass(lab, command, card, flags):
    files = ROCM_FILES if card["vendor"] == "0x1002" else []
    report = run_on(lab, [card] * 3, files, *flags, env=doubles("gpus=0"), command=command)
    assert report["verdict"] == "incomplete", report
    assert "gpu1 has 3 " in report.finding("not-tested")["evidence"][0]
    assert "--nproc-per-node=gpu" not in flags or len(report["nodes"][0]["ranks"]) == 3
    assert command != "smoke" or fitness(report) == ("", "", "gpu1")


@pytest.mark.parametrize(
    ("card", "files", "flags", "env"),
    [
        (MI300, ROCM_FILES, ["--backend=gloo"], {}),
        (MI300, ROCM_FILES, ["--device=cpu"], {}),
        (MI300, ROCM_FILES, [], {"HIP_VISIBLE_DEVICES": "-1"}),
        (MI300, [], [], CONTAINER),
        ({**RADEON, "mem_info_vram_total": 512 << 20}, ROCM_FILES, [], {}),
        ({"vendor": "0x8086", "class": "0x030000", "slot": "0000:00:02.0"}, [], [], {}),
    ],
)
def test_a_cpu_job_passes_beside_one(lab, card, files, flags, env):
    run_on(lab, [card], files, *flags, env=doubles("gpus=0", **env)).assert_passed()
