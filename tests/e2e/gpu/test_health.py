"""What NVML says, at once and under load, against the doubles."""

import json
import sys

import pytest
from doctor import BINARY, BRIEF, Doctor, agreed, assert_nothing_left, fitness, slow, smoke, start_smoke
from gpus import CUBLAS, CUDA, H100, NCCL, doubles, fit, nvidia_files, run_group
from lab import wait_for

GPU_1 = "GPU 1 (0000:11:00.0, serial 1654823007001)"
HOLD = f"""
import signal
from ctypes import *
cuda = CDLL("{CUDA}")
assert cuda.cuInit(0) == 0 and cuda.cuDevicePrimaryCtxRetain(byref(c_void_p()), 0) == 0
print("holding", flush=True)
signal.pause()
"""


def gpus(knobs, cublas=""):
    return doubles(f"version=12080 {knobs}", CUBLAS_DOUBLE=cublas)


def check(lab, knobs, *flags, **options):
    """Gloo on CUDA tensors reads the same health, and is quicker."""
    line = ["-e", "8", "--backend=gloo", "--device=cuda", *flags]
    return agreed([Doctor(lab.cluster(1)[0], *line, env=gpus(f"gpus=2 {knobs}"), command="bench", **options)])


def load(lab, knobs, cublas="", *flags):
    return smoke(lab.cluster(1), "--only=compute", *flags, env=gpus(knobs, cublas))


def with_ledger(lab, knobs=""):
    ledger = lab.new_file("ledger")
    ledger.mkdir()
    return ledger, gpus(f"ledger={ledger} {knobs}")


@pytest.mark.parametrize(
    ("knobs", "severity", "words", "action"),
    [
        ("remap@1=failed", "error", "failed row remapping", "return the GPU"),
        ("remap@1=pending", "warning", "pending remapping", "reset between jobs"),
        ("generation=7 remap@1=pending", "warning", "pending remapping", "reset between jobs"),
        ("ecc@1=2", "error", "2 uncorrected ECC errors", "have the GPU reset"),
        ("recovery@1=1", "error", "needs a reset", "have the GPU reset"),
        ("recovery@1=2", "error", "needs a reboot", "rebooted"),
        ("recovery@1=3", "warning", "needs recovery", "Recovery Action"),
        ("nvlinks=12 nvlinks_down@1=4,5", "warning", "10 NVLinks up, where similar GPUs have 12; down: 4-5", "reset"),
        ("nvlinks=3 bridge=0 nvlinks_down=2 nvlinks_down@1=0,1,2", "warning", "0 NVLinks up", "reseat"),
        ("generation=9 nvlinks=18 nvlinks_down@1=17", "warning", "17 NVLinks up", "reset"),
    ],
)
def test_a_sick_gpu_is_named_with_what_to_do(lab, knobs, severity, words, action):
    finding = check(lab, knobs).blames("gpu-hardware", "gpu1", severity=severity)
    (line,) = finding["evidence"]
    assert line.startswith(f"gpu1: {GPU_1}") and words in line and action in finding["fix"]["text"]


@pytest.mark.parametrize(("code", "action"), [(15, "rebooted"), (16, "reset"), (8, "reseat")])
def test_a_gpu_that_nvml_cant_reach(lab, code, action):
    finding = check(lab, f"answer@1={code}").blames("gpu-hardware", "gpu1")
    assert "GPU 1 (0000:11:00.0)" in finding["evidence"][0] and action in finding["fix"]["text"]


@pytest.mark.parametrize(
    "knobs",
    [
        "nvlinks=18 nvlinks_down=8,9,10,11,12,13,14,15,16,17",  # a model that has only some of its links
        "gpus=3 nvlinks=4 bridge@0=1 bridge@1=0 bridge@2=0 nvlinks_down@2=0,1,2,3",
        "fabric=2,0,0",  # passed to a virtual machine without the switches
        "answer=4",
    ],
)
def test_what_only_looks_like_a_fault(lab, knobs):
    env = gpus(f"{knobs} gpus=2")
    agreed(
        [Doctor(lab.cluster(1)[0], "-e8", "--backend=gloo", "--device=cuda", env=env, command="bench")]
    ).assert_passed()


@pytest.mark.parametrize(
    ("state", "words"), [("2,0,0", "not joined"), ("3,999,0", "failed"), ("3,0,1", "bandwidth"), ("3,0,18", "route")]
)
def test_a_gpu_that_is_off_its_fabric(lab, state, words):
    report = check(lab, f"nvlinks=18 fabric=3,0,2 fabric@1={state}")
    assert words in report.blames("fabric-manager", "gpu1", severity="warning")["evidence"][0]


def test_a_node_with_no_nvlink_shows_beside_its_like(lab):
    flags = ["-e8", "--backend=gloo", "--device=cuda"]
    report = run_group(lab.cluster(2), *flags, env=gpus("nvlinks=12"), odd=gpus(""), command="bench")
    assert "0 NVLinks up" in report.blames("gpu-hardware", "gpu2", severity="warning")["evidence"][0]


def test_memory_is_not_filled_where_a_job_could_go_unseen(lab):
    assert "memory was not tested" in load(lab, "lacks=own_pid").stage("compute")["detail"]


def test_a_gpu_has_nvidia_smis_number_and_cudas(lab):
    finding = check(lab, "ecc@1=1 index@1=5").blames("gpu-hardware", "gpu1")
    assert "GPU 5 (0000:11:00.0, cuda:1, serial 1654823007001)" in finding["evidence"][0]


def test_only_the_jobs_gpus_are_judged(lab):
    check(lab, "remap@1=failed", "--nproc-per-node=1").assert_passed()


def test_what_cant_be_read_is_said(lab):
    assert "unknown: ECC errors and remapping" in check(lab, "lacks=ecc,remap").stage("gpu")["detail"]
    without = {**doubles(), "LD_LIBRARY_PATH": f"{CUDA.parent}:{NCCL.parent}:{CUBLAS.parent}"}
    report = agreed([Doctor(lab.host("bare"), env=without)])
    if report["facts"]["devices"]["health"][0]["nvml"] == "absent":  # or this machine has a real one
        assert "the GPUs' health" in report["summary"] and "no libnvidia-ml" in report.stage("gpu")["detail"]


@pytest.mark.parametrize("knobs", ["nvml=hang", slow("answer@1=hang"), "nvml=crash"])
def test_an_nvml_that_hangs_ends_in_time_and_is_no_pass(lab, knobs):
    report = check(lab, knobs, timeout=BRIEF + 1)
    assert (report["verdict"], report.finding("not-tested")["nodes"]) == ("incomplete", ["gpu1"])
    assert_nothing_left(lab.hosts)


def test_an_nvml_of_another_driver(lab):
    check(lab, "nvml=18").blames("gpu-driver", "gpu1", severity="warning")


def test_a_gpu_in_mig_mode_is_not_taken_for_dead(lab):
    (host,) = lab.cluster(1)
    fit(host, [H100] * 2, nvidia_files(2))
    report = agreed([Doctor(host, env=gpus("gpus=1 unstarted=1 mig@1=1,1"))])
    assert f"gpu1: {GPU_1} is in MIG mode" in report.blames("gpu-assignment", "gpu1")["evidence"]


@pytest.mark.parametrize(
    ("knobs", "code"),
    [("open=805", "gpu-driver"), ("open=214", "gpu-hardware"), ("pin=2", "host-out-of-memory")],
)
def test_only_an_error_of_the_hardware_blames_it(lab, knobs, code):
    assert check(lab, knobs).blames(code, "gpu1")["stage"] == "gpu"


def test_memory_that_is_the_hosts_is_not_called_taken(lab):
    check(lab, "integrated=1 free=2000").assert_passed()


def start_holder(host, env):
    holder = host.start(sys.executable, "-c", HOLD, env=env)
    wait_for(lambda: "holding" in holder.out)
    return holder


def test_check_names_who_holds_a_gpu_and_a_redacted_report_does_not(lab):
    (host,) = lab.cluster(1)
    _, env = with_ledger(lab)
    holder = start_holder(host, env)
    doctor = Doctor(host, "-v", env=env)
    report = agreed([doctor])
    report.assert_passed()
    assert f"is held by pid {holder.pid} (root, 600 MiB)" in report.finding("node-busy")["evidence"][0]
    redacted = host.start(BINARY, "report", doctor.file, "--redact", "--json", "-")
    assert redacted.wait() == 0 and "1654823007000" in report.text and "1654823007000" not in redacted.out
    assert json.loads(redacted.out)["facts"]["devices"]["health"][0]["gpus"][0]["serial"]


def test_smoke_leaves_a_held_gpu_alone_and_tests_the_other_nodes(lab):
    hosts = lab.cluster(3)
    ledger, env = with_ledger(lab)
    holder = start_holder(hosts[2], env)
    report = smoke(hosts, "--skip=links,train", "--budget=120", env=gpus(""), odd={hosts[2]: env})
    assert (report["verdict"], fitness(report)) == ("incomplete", ("gpu1,gpu2", "", "gpu3")), report
    assert [file.stem for file in ledger.iterdir()] == [str(holder.pid)]
    assert "NCCL on 2 ranks" in report.stage("collective")["detail"]


@pytest.mark.quiet
@pytest.mark.parametrize("knobs", ["", slow("pid_offset=100000")])
def test_smoke_lets_go_when_another_process_comes(lab, knobs):
    hosts = lab.cluster(1)
    ledger, env = with_ledger(lab, knobs)
    doctors = start_smoke(hosts, "--only=compute", env=env)
    # The copy, NCCL, and then the load, which would last 2 s.
    wait_for(lambda: len(list(ledger.iterdir())) == 3)
    start_holder(hosts[0], env)
    report = agreed(doctors)
    (product,) = [each for each in report["facts"]["smoke"]["products"] if each["gpu"] == 0]
    assert (product["outcome"], product["flops"], product["memory_tested"]) == ("left_alone", 0, 0)
    assert (fitness(report), len(list(ledger.iterdir()))) == (("", "", "gpu1"), 4)


@pytest.mark.parametrize(
    ("knobs", "cublas", "words"),
    [
        ("gpus=3", "flip@1=always", "a different result"),
        ("gpus=2", "flip@1=7", "wrong result"),
        ("gpus=2 stuck@1=20", "", "memory"),
        ("gpus=2 xid@1=79", "", "fallen off the bus during the test"),
    ],
)
def test_a_gpu_that_goes_wrong_under_load(lab, knobs, cublas, words):
    report = load(lab, f"peer=none {knobs}", cublas)
    finding = report.blames("gpu-hardware", "gpu1")
    assert words in finding["summary"] and [GPU_1 in line for line in finding["evidence"]] == [True], report
    assert fitness(report) == ("", "gpu1", "")


def test_of_two_gpus_that_disagree_neither_is_condemned(lab):
    report = load(lab, "gpus=2", "flip@1=always")
    assert fitness(report) == ("", "", "gpu1") and len(report.finding("gpu-hardware")["evidence"]) == 2


def test_other_libraries_may_round_otherwise(lab):
    hosts = lab.cluster(2)
    odd = {hosts[1]: gpus("", "version=120901 flip=always")}
    assert not smoke(hosts, "--only=compute", env=gpus(""), odd=odd).found("error")


@pytest.mark.parametrize(
    ("knobs", "code", "words"),
    [
        ("replays=500", "link-errors", "PCIe replays"),
        ("nvlinks=12 nvlink_recoveries=1", "link-errors", "NVLink recoveries"),
        ("xid=109", "gpu-hardware", "timed out"),
        ("reasons=0x48", "slow-compute", "too hot"),
        ("reasons=0x88", "slow-compute", "holds a GPU's clock down"),
    ],
)
def test_what_is_only_a_warning_under_load(lab, knobs, code, words):
    assert words in load(lab, knobs).blames(code, "gpu1", severity="warning")["summary"]


@pytest.mark.parametrize(
    ("knobs", "precision"),
    [("replays=3 corrected=5 xid=13", "bfloat16"), ("generation=7", "half"), ("generation=6", "float32")],
)
def test_each_generation_passes_in_its_best_precision(lab, knobs, precision):
    report = load(lab, knobs)
    report.assert_passed()
    assert [each["precision"] for each in report["smoke"]["compute"]] == ["float32", precision]
    assert "pattern test on at least 14 GiB" in report.stage("compute")["detail"]
    assert "whether the GPUs are fast" in report["summary"]


def test_a_baseline_holds_a_lone_gpu_to_its_copy_and_to_a_float32_product_of_a_release(lab):
    saved = load(lab, "")
    figures = saved["smoke"]["figures"]
    figures["compute"] = [{"model": "Test double", "flops": each["flops"]} for each in figures["compute"][1:]]
    baseline = lab.new_file("json")
    baseline.write_text(json.dumps(saved))
    host = lab.host("new")
    env = gpus("host_rate=12000", "speed=50")
    report = agreed([Doctor(host, "--only=compute", "--baseline", baseline, env=env, command="smoke")])
    assert sorted(report.found("error")) == [("slow-compute", ["new"]), ("slow-gpu-link", ["new"])], report


def test_nccls_ranks_keep_off_the_jobs_ras_port(lab):
    calls = lab.new_file("calls")
    run_group(lab.cluster(2), env=doubles(f"calls={calls}")).assert_passed()
    assert not calls.exists()
