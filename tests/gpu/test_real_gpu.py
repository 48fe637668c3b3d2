"""The doctor on this machine's own GPUs, driver and NCCL. It needs one GPU, and sends only to loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

BINARY = str(Path(os.environ.get("DDPDOCTOR", Path(__file__).parents[2] / "build/ddpdoctor")).resolve())
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
EVERYTHING = ["all", "-d", "all", "-o", "all", "-b", "9K", "-e", "9K", "-n", "2"]
COUNT_GPUS = """
import ctypes, sys
try:
    cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
except OSError as error:
    sys.exit(str(error))
error = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
sys.exit(f"the CUDA driver gives error {error}") if error else print(count.value)
"""


@pytest.fixture(scope="session", autouse=True)
def gpus():
    done = subprocess.run([sys.executable, "-c", COUNT_GPUS], capture_output=True, text=True, timeout=120)
    if done.returncode != 0:
        pytest.skip(f"no GPU: {done.stderr.strip()}")
    return int(done.stdout)


def run(folder, *words, ranks=({},)):
    """Starts a doctor for each set of variables, and returns the first one's report."""
    processes = [
        subprocess.Popen([BINARY, *words, "--json", folder / f"{i}.json"], env={**os.environ, **LOOPBACK, **own})
        for i, own in enumerate(ranks)
    ]
    try:
        for process in processes:
            process.wait(500)
    finally:
        for process in processes:
            process.kill()
    return json.loads((folder / "0.json").read_text())


def on_one_gpu(count, distinct_hosts=True):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    group = {"WORLD_SIZE": str(count), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "LOCAL_RANK": "0"}
    return [{**group, "RANK": str(i), "NCCL_HOSTID": f"host{i * distinct_hosts}"} for i in range(count)]


def errors(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] == "error"]


def assert_ran(report, *stages):
    assert report["verdict"] in ("pass", "warn"), report["summary"]
    assert {stage["name"] for stage in report["stages"] if stage["status"] in ("pass", "warn")} >= set(stages)


def test_check_uses_every_gpu(tmp_path, gpus):
    report = run(tmp_path, "check")
    assert_ran(report, "gpu", "nccl", "support")
    assert len(report["nodes"][0]["gpus"]) == len(report["nodes"][0]["ranks"]) == gpus
    assert report["nodes"][0]["nccl_library"]["asked"]
    assert bool(report["nccl_transports"]) == (gpus > 1)


def test_two_ranks_share_a_gpu_over_sockets(tmp_path):
    report = run(tmp_path, "check", ranks=on_one_gpu(2))
    assert_ran(report, "nccl", "support")
    assert report["nccl_transports"] == ["sockets"]


def test_two_ranks_of_one_host_may_not(tmp_path):
    assert errors(run(tmp_path, "check", ranks=on_one_gpu(2, distinct_hosts=False))) == ["gpu-assignment"]


@pytest.mark.parametrize(("backend", "count"), [("nccl", 1), ("nccl", 3), ("gloo", 2)])
def test_every_collective_type_and_operation(tmp_path, backend, count):
    report = run(tmp_path, "bench", *EVERYTHING, "--backend", backend, "--device=cuda", ranks=on_one_gpu(count))
    assert_ran(report, "bench")
    assert (report["bench"]["backend"], len(report["bench"]["rows"])) == (backend, 211)


def test_a_large_allreduce_on_every_gpu(tmp_path):
    assert_ran(run(tmp_path, "bench", "-b", "64M", "-e", "64M", "-n", "2"), "bench")


@pytest.mark.parametrize("mask", ["0,0", '"0"', "99,0"])
def test_a_bad_mask_is_repaired(tmp_path, mask):
    (finding,) = run(tmp_path, "check", "--backend=nccl", ranks=[{"CUDA_VISIBLE_DEVICES": mask}])["findings"][:1]
    assert (finding["code"], *finding["fix"]["env"].values()) == ("gpu-assignment", {"CUDA_VISIBLE_DEVICES": "0"})


@pytest.fixture
def python():
    return os.environ.get("CUDA_TORCH_PYTHON") or pytest.skip("CUDA_TORCH_PYTHON names no Python with a CUDA PyTorch")


def assert_trained(report, engine, compute_device):
    assert_ran(report, "train")
    train = report["train"]
    assert (train["engine"], train["compute_device"], train["backend"]) == (engine, compute_device, "nccl")
    assert train["replicas_identical"]
    assert train["accuracy"] > 0.9


@pytest.mark.parametrize("shares_a_gpu", [False, True])
def test_the_native_engine_converges_over_nccl(tmp_path, shares_a_gpu):
    report = run(tmp_path, "train", "--engine=native", ranks=on_one_gpu(2) if shares_a_gpu else [{}])
    assert_trained(report, "native", "cpu")


@pytest.mark.parametrize("shares_a_gpu", [False, True])
def test_pytorch_is_the_default_and_converges_on_the_gpus(tmp_path, python, shares_a_gpu):
    report = run(tmp_path, "train", "--python", python, "--timeout=120", ranks=on_one_gpu(2) if shares_a_gpu else [{}])
    assert_trained(report, "torch", "cuda")


def test_pytorch_agrees_with_the_known_limits(tmp_path, python):
    def cells(report):
        return {
            (block["backend"], block["device"], collective, kind): block["supported"]
            for block in report["support"]
            for collective in block["collectives"]
            for kind in block["types"]
        }

    measured = run(tmp_path, "check", "--python", python)
    assert_ran(measured, "support")
    assert cells(measured) == cells(run(tmp_path, "check"))


def test_smoke_multiplies_on_every_gpu(tmp_path, gpus):
    report = run(tmp_path, "smoke", "--budget", "120")
    assert_ran(report, "compute")
    assert_ran(report, "collective")
    speeds = [each["gflops"] for each in report["smoke"]["compute"] if each["device"] != "cpu"]
    assert len(speeds) == gpus and min(speeds) > 0
