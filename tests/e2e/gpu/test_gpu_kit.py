"""The kit of hardware tests, as scripts/gpu-kit packs it, against the doubles on a host with only loopback."""

import importlib
import json
import os
import random
import re
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from doctor import BINARY, assert_nothing_left
from gpus import doubles
from lab import SEARCH_PATH, wait_for
from reporting import ROOT, schema

pytestmark = pytest.mark.unsanitized
PARTS = {path.stem.removeprefix("test_") for path in (ROOT / "tests/gpu").glob("test_*.py")}


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit") / "my kit"
    subprocess.run([ROOT / "scripts/gpu-kit", Path(BINARY).parent, folder], check=True, timeout=300)
    return folder


class KitRun:
    def __init__(self, lab, kit, *words, env):
        self.host = lab.host("gpu1")
        self.host.resolve({"gpu1": "127.0.0.1"})
        self.folder = lab.new_file("results")
        self.process = self.host.start(kit / "run", self.folder, *words, env={"PYTHON": sys.executable, **env})

    def finish(self):
        code = self.process.wait(900)
        assert sorted(os.listdir(self.folder)) == ["records.tar.gz", "summary.txt"], self.process.err
        assert_nothing_left([self.host])
        self.summary = (self.folder / "summary.txt").read_text()
        self.outcomes = {name: how for how, name in re.findall(r"^(passed|FAILED|not run) +(\S+)", self.summary, re.M)}
        with tarfile.open(self.folder / "records.tar.gz") as archive:
            self.records = {entry.name: archive.extractfile(entry).read().decode() for entry in archive}
        assert self.records["records/summary.txt"] == self.summary
        return code


def one_gpu(lab, python=None, **more):
    """No cuBLAS of this machine's is newer than the double, for that version of the driver."""
    ledger = lab.new_file("ledger")
    ledger.mkdir()
    more["PATH"] = f"{ROOT}/tests/doubles/bin:{SEARCH_PATH}"
    if python:
        more |= {"TORCH_PYTHON": python, "PYTHONPATH": str(ROOT / "tests/doubles/pytorch")}
    return doubles(f"version=12080 link=500 product_ms=80 ledger={ledger}", **more)


@pytest.mark.slow
def test_every_part_passes(lab, kit, torch_python):
    """In two halves at once, to save time."""
    assert not [path for path in kit.rglob("*") if path.is_symlink()]
    of_a_job = {"RANK": "3", "NCCL_COMM_ID": "127.0.0.1:1"}
    halves = [["training", "nodes", "health"], ["devices", "collectives", "recovery", "jobs"]]
    runs = [KitRun(lab, kit, *parts, env=one_gpu(lab, python=torch_python, **of_a_job)) for parts in halves]
    for run in runs:
        assert (run.finish(), set(run.outcomes.values())) == (0, {"passed"}), run.summary
        print(run.summary)
    assert {name.split("/")[0] for run in runs for name in run.outcomes} == PARTS
    assert sum(run.summary.count("in PyTorch; the ratio") for run in runs) == 4
    records = runs[0].records | runs[1].records
    reports = {name: json.loads(text) for name, text in records.items() if name.endswith(".json")}
    assert {report["command"] for report in reports.values()} == {"check", "bench", "train", "smoke", "ps", "explain"}
    schema().validate(reports["records/nodes/smoke_runs_every_stage/03-smoke.json"])
    logs_of_nccl = [name for name, text in records.items() if "NCCL INFO Channel" in text]
    assert any(".child" in name for name in logs_of_nccl) and any("/01-pytorch-" in name for name in logs_of_nccl)


@pytest.mark.slow
def test_a_slow_gpu_fails_and_the_rest_still_runs(lab, kit, torch_python):
    env = one_gpu(lab, python=torch_python, CUBLAS_DOUBLE="product=slow")
    run = KitRun(lab, kit, "devices", "-k", "product or more_ranks", env=env)
    assert (run.finish(), list(run.outcomes.values())) == (1, ["FAILED", "passed"]), run.summary
    assert re.search(r"the ratio 0\.[0-4]\d must be", run.summary)


@pytest.mark.quiet
def test_a_hang_ends_at_its_deadline_and_what_needs_pytorch_is_not_run(lab, kit):
    env = one_gpu(lab, CUBLAS_DOUBLE="product=hang")
    run = KitRun(lab, kit, "devices", "--deadline=4", "-k", "product or host_copy or more_ranks", env=env)
    assert (run.finish(), list(run.outcomes.values())) == (1, ["FAILED", "not run", "passed"]), run.summary
    assert "still waiting for 01-smoke" in run.summary and "no working PyTorch with CUDA" in run.summary


@pytest.mark.quiet
def test_a_part_that_spends_its_budget_leaves_the_next_its_own(lab, kit):
    env = one_gpu(lab, CUBLAS_DOUBLE="product=hang")
    words = ["devices", "collectives", "--budget=8", "-k", "product or more_ranks or may_not_share"]
    run = KitRun(lab, kit, *words, env=env)
    assert (run.finish(), list(run.outcomes.values())) == (1, ["FAILED", "not run", "passed"]), run.summary
    assert "its part ran out of time" in run.summary


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_kit_that_is_cut_off_leaves_its_results_and_no_process(lab, kit, number):
    run = KitRun(lab, kit, "devices", env=one_gpu(lab, CUBLAS_DOUBLE="product=hang", TMPDIR=str(lab.folder)))
    wait_for(lambda: list(lab.folder.glob("gpu-kit-*/records/devices/*product*/01-smoke.log")))
    os.kill(run.process.pid, number)
    assert run.finish() == (3 if number == signal.SIGTERM else -number)
    assert list(run.outcomes.values())[:2] == ["passed", "not run"]
    assert "stopped during it" in run.summary and run.summary.splitlines()[-1].startswith("incomplete")
    assert "records/devices/check_uses_every_gpu/01-check.json" in run.records


def test_without_a_gpu_it_says_so_and_doesnt_pass(lab, kit):
    run = KitRun(lab, kit, env={})
    assert (run.finish(), set(run.outcomes.values())) == (3, {"not run"})
    assert re.fullmatch(r"incomplete: 0 passed, .*there is no GPU: .*", run.process.out.splitlines()[-1])
    assert {name.split("/")[0] for name in run.outcomes} == PARTS


def test_the_archive_stays_within_its_limit_and_keeps_the_reports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/gpu")
    results = importlib.import_module("results").Results(tmp_path / "results")
    (tmp_path / "test").mkdir()
    for number in range(5):
        (tmp_path / f"test/{number}.log").write_bytes(random.Random(number).randbytes(5 << 20))
    (tmp_path / "test/report.json").write_text("{}")
    results.keep("part/test", tmp_path / "test")
    assert (tmp_path / "results/records.tar.gz").stat().st_size < 16 << 20
    with tarfile.open(tmp_path / "results/records.tar.gz") as archive:
        assert [Path(name).name for name in archive.getnames()] == ["report.json", "0.log", "1.log", "summary.txt"]
    assert "no room for 3 files" in (tmp_path / "results/summary.txt").read_text()
