"""The native network against real PyTorch, and training in that PyTorch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from doctor import BINARY, Doctor, Job, agreed, assert_nothing_left, slow
from gpus import doubles

pytestmark = pytest.mark.quiet  # a rank that shares its core is called a straggler
HERE = Path(__file__).parents[1]
SHORT = ["--steps", "30", "--batch-size", "8"]
SLOW_IMPORT = 60


@pytest.mark.parametrize(
    ("model", "batch", "channels", "side", "instructions"),
    [
        ("resnet8", 2, 1, 5, "ALL"),
        ("resnet8", 8, 3, 16, "SSE41"),
        slow("resnet20", 12, 1, 28, "ALL"),
        slow("resnet18", 8, 3, 32, "ALL"),
        slow("resnet50", 8, 3, 32, "ALL"),
    ],
)
def test_loss_and_every_gradient_match_pytorchs(torch_python, model, batch, channels, side, instructions):
    tool = Path(BINARY).parent / "tests/gradients"
    command = [torch_python, "-B", HERE / "compare_gradients.py", tool, model, *map(str, [batch, channels, side])]
    env = {**os.environ, "ONEDNN_MAX_CPU_ISA": instructions}
    errors = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True, timeout=600).stdout)
    assert sorted(errors) == ["gradient", "inference", "loss", "statistics", "weights"]
    assert max(errors.values()) < 2e-4, errors


def test_both_engines_do_the_same_work(lab, torch_python):
    hosts = lab.cluster(2)
    # Into a second epoch, so that the order is drawn again.
    flags = ["--engine", "both", "--python", torch_python, "--batch-size", "32"]
    report = Job(hosts).check(*flags, command="train", timeout=SLOW_IMPORT)
    report.assert_passed()
    native, torch = report["train"]["runs"]
    assert (native["engine"], torch["engine"], torch["compute_device"]) == ("native", "torch", "cpu")
    assert torch["replicas_identical"] is True
    assert torch["gradient_error"] < 1e-4
    assert torch["accuracy"] == pytest.approx(native["accuracy"], abs=0.03)
    ours, theirs = ([loss for _, loss in run["loss_curve"]] for run in (native, torch))
    assert theirs[:5] == pytest.approx(ours[:5], rel=1e-3)
    assert theirs[128:] == pytest.approx(ours[128:], abs=0.15)
    assert "computed on CPUs, by PyTorch " in report.text
    assert_nothing_left(hosts)


@pytest.mark.slow
def test_pytorch_builds_the_bottleneck_network_too(lab, torch_python):
    flags = ["--engine", "both", "--python", torch_python, "--model", "resnet50", "--steps", "2", "--batch-size", "8"]
    doctor = Doctor(lab.cluster(1)[0], *flags, "--standalone", "--threads", "1", command="train", timeout=SLOW_IMPORT)
    native, torch = doctor.report()["train"]["runs"]
    assert torch["loss_first"] == pytest.approx(native["loss_first"], rel=1e-4)
    assert torch["loss_last"] == pytest.approx(native["loss_last"], rel=0.02)


@pytest.mark.slow
def test_its_store_is_its_own_even_under_torchrun(lab, torch_python):
    (host,) = lab.cluster(1)
    launcher = [torch_python, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-port=29500", "--no-python"]
    flags = ["--engine", "torch", "--batch-size", "16", "--json", "report.json", "--timeout", SLOW_IMPORT]
    path = f"{Path(torch_python).parent}:/usr/bin:/bin"  # for the default interpreter
    process = host.start(*launcher, BINARY, "train", *flags, env={"PATH": path})
    assert process.wait() == 0, process.out + process.err
    train = json.loads((lab.folder / "report.json").read_text())["train"]
    assert (train["engine"], len(train["ranks"]), train["replicas_identical"]) == ("torch", 2, True)


def with_fault(lab, python, fault, *flags, size=2, timeout=SLOW_IMPORT):
    faulty = lab.new_file("python")
    # The doctor's first look at an interpreter passes no job in JSON.
    faulty.write_text(f"""#!/bin/sh
        case $4 in '{{'*) exec {python} -B {HERE / "faulty_python.py"} "$@";; esac
        exec {python} "$@"
    """)
    faulty.chmod(0o755)
    job = Job(lab.cluster(size), TORCH_FAULT=fault)
    doctors = [
        Doctor(host, *SHORT, *flags, "--python", own, env=env, command="train", timeout=timeout)
        for host, env in job.env.items()
        for own in [faulty if host.name == "gpu2" else python]
    ]
    report = agreed(doctors)
    assert_nothing_left(lab.hosts)
    return report


@pytest.mark.parametrize("fault", [slow("dropped"), "stale", slow("corrupted")])
def test_a_wrong_bucket_in_pytorch_is_named(lab, torch_python, fault):
    finding = with_fault(lab, torch_python, fault, "--engine", "torch").blames("replicas-diverged", "gpu2")
    assert "at step 20" in finding["summary"]
    assert fault in finding["evidence"][0]


@pytest.mark.slow
def test_a_missed_broadcast_is_named(lab, torch_python):
    report = with_fault(lab, torch_python, "no-broadcast", "--engine", "torch")
    assert "after rank 0's were broadcast" in report.blames("replicas-diverged", "gpu2")["summary"]


@pytest.mark.parametrize(("size", "nodes"), [(3, ["gpu2"]), (2, [])])
def test_only_the_recomputation_shows_a_rank_that_computes_wrongly(lab, torch_python, size, nodes):
    report = with_fault(lab, torch_python, "miscomputes", "--engine", "torch", size=size)
    report.blames("replicas-diverged", *nodes)
    assert report["train"]["steps"] == 7
    assert report["train"]["gradient_error"] > report["train"]["gradient_tolerance"]


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [("exception", "rank-exception", r"a broken \x1b[31m install"), ("crash", "peer-died", "signal 11")],
)
def test_a_native_pass_beside_a_pytorch_failure_points_at_the_install(lab, torch_python, fault, code, words):
    report = with_fault(lab, torch_python, fault, "--engine", "both")
    assert "points at the PyTorch install" in report.blames(code, "gpu2")["summary"]
    assert words in " ".join(report.text.split())
    assert "\x1b" not in report.text


@pytest.mark.slow
def test_a_rank_that_was_killed_says_nothing_about_the_install(lab, torch_python):
    assert (
        "install"
        not in with_fault(lab, torch_python, "killed", "--engine", "both").blames("peer-died", "gpu2")["summary"]
    )


@pytest.mark.slow
def test_an_import_that_outlasts_the_timeout_is_named(lab, torch_python):
    (lab.folder / "slow").mkdir()
    (lab.folder / "slow/torch.py").write_text("import time; time.sleep(100)")
    python = lab.folder / "python"
    python.write_text(f'#!/bin/sh\nmkdir probed || export PYTHONPATH=slow\nexec {torch_python} "$@"\n')
    python.chmod(0o755)
    report = Doctor(*lab.cluster(1), "--engine", "torch", "--python", python, command="train", timeout=15).report()
    assert "import" in report.blames("rank-stalled", "gpu1")["summary"]


@pytest.mark.slow
def test_a_pytorch_rank_that_hangs_is_named(lab, torch_python):
    with_fault(lab, torch_python, "hang", "--engine", "torch", timeout=15).blames("rank-stalled", "gpu2")


@pytest.mark.parametrize("python", [sys.executable, "/nowhere/python"])
def test_a_python_without_pytorch_is_an_error(lab, python):
    (host,) = lab.cluster(1)
    report = Doctor(host, "--engine", "torch", "--python", python, command="train").report()
    assert "has no PyTorch" in report.blames("backend-unavailable", "gpu1")["summary"]
    assert (report["train"], report.stage("train")["status"]) == (None, "fail")
    report = Doctor(host, *SHORT, "--engine", "both", "--python", python, command="train").report()
    assert "points at the PyTorch install" in report.blames("backend-unavailable", "gpu1")["summary"]
    assert report["train"]["engine"] == "native"


def test_gpu_nodes_train_natively_where_pytorch_has_no_cuda(lab, torch_python):
    env = doubles("gpus=2", PATH=f"{Path(torch_python).parent}:/usr/bin:/bin")
    (host,) = lab.cluster(1)
    has_cuda = subprocess.run([torch_python, "-c", "import torch; assert torch.version.cuda"], check=False)
    report = Doctor(host, *SHORT, env=env, command="train", timeout=SLOW_IMPORT).report()
    assert (report["nodes"][0]["pytorch"] is not None) == (has_cuda.returncode == 0)
    if has_cuda.returncode != 0:
        assert (report["train"]["engine"], report["train"]["backend"]) == ("native", "nccl")


def test_gpu_nodes_take_a_cuda_pytorch_from_the_path(lab, tmp_path):
    (tmp_path / "site/torch").mkdir(parents=True)
    (tmp_path / "site/torch/__init__.py").write_text("raise ImportError('libcudnn.so.9 is missing')")
    (tmp_path / "site/torch/version.py").write_text("debug = False\ncuda: 'Optional[str]' = '12.4'\n")
    env = doubles("gpus=2", PYTHONPATH=str(tmp_path / "site"))
    report = Doctor(lab.cluster(1)[0], *SHORT, env=env, command="train").report()
    assert "libcudnn.so.9 is missing" in report.blames("backend-unavailable", "gpu1")["evidence"][0]
