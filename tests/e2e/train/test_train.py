"""The native engine: sound runs, their verdicts, and faults that it must pin on a rank."""

import json
import os
import signal
import sys
from pathlib import Path

import faults
import pytest
from doctor import BINARY, BRIEF, Doctor, Job, agreed, assert_nothing_left, slow
from gpus import doubles, run_group
from lab import wait_for

pytestmark = pytest.mark.quiet  # a rank that shares its core is called a straggler
BUCKET_FAULT = str(Path(BINARY).parent / "tests/libbucket_fault.so")
SHORT = ["--steps", "30", "--batch-size", "8"]
ENDLESS = ["--steps", "100000", "--batch-size", "8"]


def alone(lab, *flags, **options):
    return Doctor(lab.cluster(1)[0], *flags, **{"command": "train", **options}).report()


def training_rank(doctor):
    """The pid of the doctor's rank once it trains: its child that has used a second of CPU time."""

    def find():
        for pid in set(doctor.host.pids()) - {doctor.process.pid}:
            try:
                if int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11]) > 100:
                    return pid
            except OSError:
                continue
        return None

    wait_for(find)
    return find()


@pytest.mark.parametrize("ranks", [slow(1), 2, slow(3), slow(8)])
def test_the_default_run_passes(lab, ranks):
    report = alone(lab, *([] if ranks == 2 else ["--standalone", "--nproc-per-node", ranks]))
    report.assert_passed()
    train = report["train"]
    assert (report["command"], train["model"], train["engine"], train["steps"]) == ("train", "resnet8", "native", 200)
    assert train["loss_first"] == pytest.approx(2.3, abs=0.3)
    assert train["loss_last"] < 0.5
    assert train["accuracy"] > 0.9
    assert train["replicas_identical"] is True
    assert train["gradient_error"] < 1e-5
    assert (train["compute_device"], train["backend"]) == ("cpu", "gloo")
    assert 0 < train["scaling_efficiency"] <= 1
    assert len(train["loss_curve"]) == 200
    share = min(max(len(os.sched_getaffinity(0)) // ranks, 1), 8)
    assert [each["rank"] for each in train["ranks"] if 1 <= each["threads"] <= share] == list(range(ranks))
    slowest = max(each["compute_seconds"] + each["wait_seconds"] for each in train["ranks"])
    assert train["images_per_second"] == pytest.approx(199 * 32 * ranks / slowest)
    for words in ["computed on CPUs, by oneDNN", "averaged in 2 buckets by Gloo", "|***", "images/s", "and waits"]:
        assert words in report.text
    assert_nothing_left(lab.hosts)


def test_every_node_has_the_groups_result(lab):
    doctors = Job(lab.cluster(3)).start("--batch-size", "16", command="train")
    agreed(doctors).assert_passed()
    results = [doctor.report()["train"] for doctor in doctors]
    assert results[0] == results[1] == results[2]
    assert [each["node"] for each in results[0]["ranks"]] == ["gpu1", "gpu2", "gpu3"]
    assert all("So far" not in doctor.process.err for doctor in doctors)


def test_a_seed_decides_the_run(lab):
    host = lab.cluster(1)[0]
    curves = [Doctor(host, *SHORT, "--seed", seed, command="train").report()["train"]["loss_curve"] for seed in "116"]
    assert curves[0] == curves[1] != curves[2]


def test_check_can_go_on_to_train(lab):
    report = alone(lab, "--train", command="check")
    report.assert_passed()
    assert [each["name"] for each in report["stages"]][-2:] == ["support", "train"]
    assert (report["command"], report["train"]["steps"]) == ("check", 200)
    assert report["launch"]


@pytest.mark.parametrize(("model", "parameters"), [("resnet18", 11_689_512), ("ResNet-50", 25_557_032)])
def test_the_large_models_are_torchvisions(lab, model, parameters):
    train = alone(lab, "--model", model, "--steps", "2", "--batch-size", "4")["train"]
    assert (train["parameters"], train["steps"], train["replicas_identical"]) == (parameters, 2, True)
    assert train["gradient_error"] < 1e-5


@pytest.mark.parametrize("steps", [1, 2, 7])
def test_a_short_run_says_that_it_is_too_short(lab, steps):
    report = alone(lab, "--steps", steps)
    assert (report["verdict"], report["findings"], report["train"]["steps"]) == ("incomplete", [], steps)
    assert "too short to judge" in report["summary"]
    assert report["train"]["replicas_identical"] is True
    assert report["train"]["images_per_second"] > 0


@pytest.mark.parametrize(("rate", "words"), [("1e30", "not finite"), ("1e-9", "needs 70% to pass")])
def test_a_bad_learning_rate_is_not_blamed_on_the_cluster(lab, rate, words):
    finding = alone(lab, "--lr", rate, "--batch-size", "16").blames("not-converged")
    assert words in finding["summary"]
    assert "without --lr" in finding["fix"]["text"]


def test_nodes_with_other_instructions_and_threads_agree(lab):
    hosts = lab.cluster(2)
    job = Job(hosts).change(hosts[1], ONEDNN_MAX_CPU_ISA="SSE41")
    doctors = [
        Doctor(host, *SHORT, "--threads", threads, env=job.env[host], command="train")
        for host, threads in zip(hosts, [1, 2], strict=True)
    ]
    report = agreed(doctors)
    assert (report["findings"], report["train"]["replicas_identical"]) == ([], True)
    assert report["train"]["gradient_error"] > 0
    assert [each["threads"] for each in report["train"]["ranks"]] == [1, 2]


def test_the_jobs_openmp_settings_leave_the_doctor_alone(lab, tmp_path):
    env = {"OMP_PROC_BIND": "true", "GOMP_CPU_AFFINITY": "0", "OMP_NUM_THREADS": "many"}
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\necho "$OMP_PROC_BIND $GOMP_CPU_AFFINITY"\n')
    python.chmod(0o755)
    report = alone(lab, "--python", python, env=env, command="check")
    assert report["facts"]["roster"][0]["host"]["cpus"] == len(os.sched_getaffinity(0))
    assert "libgomp" not in report.text
    assert '"true 0"' in report.text


def with_bucket_fault(lab, size, fault):
    hosts = lab.cluster(size)
    job = Job(hosts).change(hosts[1], LD_PRELOAD=BUCKET_FAULT, BUCKET_FAULT=fault)
    report = job.check(*SHORT, command="train")
    assert_nothing_left(hosts)
    return report


# Once, in either bucket, and at a step that is not recomputed.
@pytest.mark.parametrize(("size", "call"), [(2, 30), (3, 31)])
@pytest.mark.parametrize("kind", ["dropped", "stale", "corrupted"])
def test_a_rank_that_gets_a_wrong_bucket_is_named(lab, size, call, kind):
    report = with_bucket_fault(lab, size, f"kind={kind} side=received call={call}")
    finding = report.blames("replicas-diverged", "gpu2")
    assert kind in finding["evidence"][0]
    assert report["train"]["replicas_identical"] is False
    assert 6 < report["train"]["steps"] < 20
    assert f"at step {report['train']['steps']}" in finding["summary"]


@pytest.mark.parametrize(("size", "call"), [(2, 30), (3, 31)])
@pytest.mark.parametrize("kind", ["dropped", "stale"])
def test_a_rank_that_gives_a_wrong_bucket_is_named_although_replicas_stay_equal(lab, size, call, kind):
    report = with_bucket_fault(lab, size, f"kind={kind} side=sent call={call}")
    assert f"was {kind}" in report.blames("replicas-diverged", "gpu2")["summary"]


def test_damage_on_the_way_into_the_sum_is_caught_without_a_guess(lab):
    finding = with_bucket_fault(lab, 3, "kind=corrupted side=sent call=30").blames("replicas-diverged")
    assert "nothing shows which rank is at fault" in finding["summary"]


@pytest.mark.parametrize(("size", "nodes"), [(3, ["gpu2"]), (2, ["gpu1", "gpu2"])])
def test_damage_to_the_last_bits_shows_in_the_weights(lab, size, nodes):
    report = with_bucket_fault(lab, size, "kind=nudged side=received call=30")
    assert "weights" in report.blames("replicas-diverged", *nodes)["summary"]
    assert report["train"]["replicas_identical"] is False


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, "peer-died"), (signal.SIGSTOP, "rank-stalled")])
def test_a_rank_that_dies_or_stalls_is_named_and_the_rest_end(lab, how, code):
    hosts = lab.cluster(3)
    doctors = Job(hosts).start(*ENDLESS, command="train", timeout=BRIEF)
    os.kill(training_rank(doctors[1]), how)
    report = agreed(doctors)
    assert "Rank 1 " in report.blames(code, "gpu2")["summary"]
    assert_nothing_left(hosts)


@pytest.mark.parametrize("victim", [0, 2])
def test_a_node_that_dies_is_named(lab, victim):
    hosts = lab.cluster(3)
    doctors = Job(hosts).start(*ENDLESS, command="train")
    training_rank(doctors[victim])
    os.kill(doctors.pop(victim).process.pid, signal.SIGKILL)
    for doctor in doctors:
        report = doctor.report()
        report.blames("peer-died", hosts[victim].name)
        assert "not finite" not in report.text
        assert "efficiency 0%" not in report.text
    assert_nothing_left(hosts)


def test_an_interrupted_run_keeps_its_curve(lab):
    doctor = Doctor(lab.cluster(1)[0], "--steps", "5000", command="train")
    training_rank(doctor)
    os.kill(doctor.process.pid, signal.SIGINT)
    report = doctor.report()
    assert (report["verdict"], report["summary"]) == ("incomplete", "the training was interrupted")
    assert (report["train"]["accuracy"], report["train"]["replicas_identical"]) == (None, None)
    assert 0 < report["train"]["steps"] < 5000
    assert_nothing_left(lab.hosts)


def test_a_terminal_shows_progress(lab):
    host = lab.cluster(1)[0]
    run = "import pty, sys; pty.spawn(sys.argv[1:])"
    process = host.start(sys.executable, "-c", run, BINARY, "train", *SHORT)
    process.wait()
    assert "Training with the native engine: step 6 of 30, loss " in process.out


def test_a_broken_group_gets_its_diagnosis_and_no_training(lab):
    hosts = lab.cluster(3)
    faults.advertise_ipv6(hosts[2])
    report = Job(hosts).check(command="train")
    report.blames("address-family-mismatch", "gpu3")
    assert (report["train"], report.stage("train")["status"]) == (None, "skipped")


@pytest.mark.parametrize(
    ("command", "flags", "words"),
    [
        ("train", ["--lr", "0.2"], "gpu2 has `--lr 0.2`, and the others `no --lr`"),
        ("train", ["--steps", "9"], "gpu2 has `--steps 9`, and the others `no --steps`"),
        ("train", ["--engine", "native"], "gpu2 has `--engine native`"),
        ("check", [], "gpu2 has `check`, and the others `train`"),
        ("bench", [], "gpu2 has `bench allreduce`, and the others `train`"),
    ],
)
def test_ranks_with_other_settings_are_refused(lab, command, flags, words):
    job = Job(lab.cluster(3))
    doctors = [
        Doctor(host, *flags, env=env, command=command)
        if host.name == "gpu2"
        else Doctor(host, env=env, command="train")
        for host, env in job.env.items()
    ]
    report = agreed(doctors)
    (evidence,) = report.blames("collective-mismatch", "gpu2")["evidence"]
    assert words in evidence
    assert report["train"] is None


@pytest.mark.unsanitized
def test_a_run_that_cannot_fit_in_memory_is_not_started(lab):
    report = alone(lab, "--model", "resnet50", "--batch-size", "4096", prefix=["prlimit", "--as=2000000000"])
    assert "ulimit -v leaves" in report.blames("host-out-of-memory", "gpu1")["evidence"][0]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--model", "vgg"], "expected resnet8, resnet20"),
        (["--engine", "jax"], "expected auto, native, torch or both"),
        (["--steps", "0"], "from 1 to 1000000"),
        (["--epochs", "999999"], "and the limit is 1000000"),
        (["--batch-size", "1"], "from 2 to 8192"),
        (["--lr", "nan"], "a number above 0"),
        (["--lr", "0,1"], "a number above 0"),
        (["--threads", "-1"], "from 1 to 1024"),
        (["--data", ""], "expected a folder"),
    ],
)
def test_bad_flags_are_refused(lab, flags, words):
    process = lab.cluster(1)[0].start(BINARY, "train", *flags)
    assert (process.wait(), process.out) == (2, "")
    assert words in process.err


@pytest.mark.parametrize(("backend", "size"), [("nccl", 1), ("nccl", 2), ("gloo", 1)])
def test_it_converges_with_its_buckets_in_gpu_memory(lab, backend, size):
    flags = ["--backend", backend, "--device", "cuda", "--batch-size", "16"]
    report = run_group(lab.cluster(size), *flags, env=doubles("gpus=2"), command="train")
    report.assert_passed()
    train = report["train"]
    assert (train["engine"], train["backend"], train["device"]) == ("native", backend, "cuda")
    assert (train["compute_device"], len(train["ranks"]), train["replicas_identical"]) == ("cpu", 2 * size, True)
    assert "through GPU memory" in report.text


def test_the_report_goes_to_standard_output_alone(lab):
    process = lab.cluster(1)[0].start(BINARY, "train", "--steps", "2", "--json", "-")
    assert process.wait() == 3
    assert json.loads(process.out)["train"]["steps"] == 2
