"""NVML against nvidia-smi, the load's samples, bits and memory test, and GPUs that others hold."""

import os
import re
import shutil

import pytest

ONE_GPU = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
LOAD = ["smoke", "--only", "compute", "--budget", 120]


def nvidia_smi(rig, bus_id, *words):
    if not shutil.which("nvidia-smi"):
        pytest.skip("there is no nvidia-smi")
    process = rig.start("nvidia-smi", "nvidia-smi", *words, "-i", bus_id)
    assert rig.finish(process) == 0, process.output
    return process.output


def queried(rig, bus_id, *fields):
    """None for each that it can't give."""
    line = nvidia_smi(rig, bus_id, "--query-gpu=" + ",".join(fields), "--format=csv,noheader,nounits")
    return [None if "N/A" in word or word.startswith("[") else word for word in line.strip().split(", ")]


def load_of(report):
    return next(each for each in report["facts"]["smoke"]["products"] if each["gpu"] is not None)


def start_holder(rig):
    holder = rig.start_driver("hold", 0)
    rig.await_words(holder, "holding")
    return holder


def test_the_health_is_nvidia_smis(rig):
    (view,) = rig.doctor("check", "-v")["facts"]["devices"]["health"]
    assert view["nvml"] == "ready" and view["gpus"], view
    for gpu in view["gpus"]:
        ours = [gpu["index"], gpu["serial"] or None, gpu["vbios"] or None, gpu["uncorrected"]]
        fields = ["index", "serial", "vbios_version", "ecc.errors.uncorrected.volatile.total", "mig.mode.current"]
        *theirs, mig = queried(rig, gpu["bus_id"], *fields)
        assert [None if each is None else str(each) for each in ours] == theirs
        assert gpu["has_mig"] == (mig == "Enabled") and gpu["holders"] in ([], None)
        links = nvidia_smi(rig, gpu["bus_id"], "nvlink", "--status")
        assert gpu["nvlinks"]["up"] == len(re.findall(r"Link \d+: (?!<inactive>)", links)), links


def test_the_samples_under_load_are_nvidia_smis(rig):
    report = rig.doctor(*LOAD, ranks=[ONE_GPU])
    report.assert_sound("compute")
    load, (gpu,) = load_of(report)["load"], report["facts"]["devices"]["health"][0]["gpus"]
    fields = ["pcie.link.width.current", "enforced.power.limit", "temperature.gpu", "clocks.max.sm"]
    lanes, limit, celsius, megahertz = queried(rig, gpu["bus_id"], *fields)
    assert load["samples"] >= 10 and gpu["xids"] in ([], None), load
    assert lanes is None or load["pcie_lanes"] == int(lanes)
    assert limit is None or (load["power_limit"] == int(float(limit)) and load["watts"] > float(limit) / 4)
    assert celsius is None or int(celsius) - 5 <= load["celsius"] < 110
    assert megahertz is None or int(megahertz) / 4 < load["megahertz"] <= int(megahertz)


def test_two_runs_give_the_same_bits_and_test_most_of_the_memory(rig):
    reports = [rig.doctor(*LOAD, ranks=[ONE_GPU]) for _ in range(2)]
    first, second = map(load_of, reports)
    assert (first["outcome"], second["outcome"], first["bits"]) == ("passed", "passed", second["bits"])
    (gpu,) = reports[0]["nodes"][0]["gpus"]
    assert first["memory_tested"] > gpu["memory"] / 2 or gpu["is_integrated"]


def test_a_gpu_that_another_process_holds_is_left_alone(rig):
    start_holder(rig)
    report = rig.doctor(*LOAD, ranks=[ONE_GPU])
    assert "is held by pid" in report.finding("node-busy")["evidence"][0] and report["verdict"] == "incomplete"
    assert not report["facts"]["devices"]["copies"][0]


def test_it_lets_go_when_another_process_comes(rig):
    doctor = rig.start_doctor(*LOAD, "--soak", "30s", env=ONE_GPU)
    rig.await_words(doctor, "Soaking")
    holder = start_holder(rig)
    report = rig.report_of(doctor)
    assert "left_alone" in [each["outcome"] for each in report["facts"]["smoke"]["products"]], report.text
    assert not holder.has_ended() and not report.codes("error")
