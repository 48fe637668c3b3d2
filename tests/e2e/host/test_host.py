"""Limits of the host, which are a warning only where they matter for the job."""

import os

import pytest
from conftest import skip_outside_ci
from doctor import BINARY, Doctor, Job, agreed
from gpus import doubles, run_group


def test_a_small_shm_matters_for_nccl_between_local_ranks(lab):
    hosts = lab.cluster(2)
    hosts[1].sh("mount -t tmpfs -o size=64m none /dev/shm")
    finding = run_group(hosts, env=doubles("gpus=2")).blames("shm-too-small", "gpu2", severity="warning")
    assert finding["evidence"] == ["gpu2: 64 MiB free"]
    run_group(hosts, env=doubles("gpus=1")).assert_passed()
    run_group(hosts, "--nproc-per-node=2", env={}).assert_passed()


@pytest.mark.parametrize(
    ("fault", "code", "warned"), [("error", "shm-too-small", ["gpu1"]), ("wrong", "data-corruption", ["gpu1", "gpu2"])]
)
def test_a_small_shm_is_an_error_only_where_it_explains_a_failure(lab, fault, code, warned):
    hosts = lab.cluster(2)
    for host in hosts:
        host.sh("mount -t tmpfs -o size=64m none /dev/shm")
    report = run_group(hosts, env=doubles("gpus=2"), odd=doubles("gpus=2 peer=none", f"local=SHM fault={fault} on=SHM"))
    assert (report.found("error"), report.found("warning")) == ([(code, ["gpu2"])], [("shm-too-small", warned)])
    assert report["findings"][0]["fix"]["env"] == {"gpu2": {"NCCL_SHM_DISABLE": "1"}}


@pytest.mark.parametrize(("limit", "severity"), [(24, "error"), (48, "warning"), (64, None)])
def test_open_files_are_weighed_against_the_ranks(lab, limit, severity):
    report = agreed([Doctor(lab.cluster(1)[0], "--nproc-per-node=20", prefix=["prlimit", f"--nofile={limit}:"])])
    if severity is None:
        return report.assert_passed()
    fix = report.blames("file-limit", "gpu1", severity=severity)["fix"]
    assert fix["tried"]
    assert lab.hosts[0].sh(f"prlimit --nofile={limit}: sh -c '{fix['commands'][0]}; ulimit -Sn'") != f"{limit}\n"


def test_ranks_bound_to_one_cpu(lab):
    if os.cpu_count() < 2:
        skip_outside_ci("one CPU can't be too few of several")
    (host,) = lab.cluster(1)
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    agreed([Doctor(host, prefix=one_cpu)]).blames("cpu-binding", "gpu1", severity="warning")
    Job([host]).check(prefix=one_cpu).assert_passed()


def test_a_cgroup_with_little_memory(lab):
    (host,) = lab.cluster(1)
    host.sh("""
        mount -t tmpfs none /sys/fs/cgroup
        cd /sys/fs/cgroup
        mkdir memory
        echo 900000000 | tee memory.max > memory/memory.limit_in_bytes""")
    agreed([Doctor(host)]).assert_passed()
    agreed([Doctor(host, env=doubles())]).blames("host-out-of-memory", "gpu1", severity="warning")


def test_low_memlock_is_no_fault_without_rdma(lab):
    Job(lab.cluster(2), **doubles()).check(prefix=["prlimit", "--memlock=65536"]).assert_passed()


def test_gloo_over_rdma_needs_a_device(lab):
    report = Job(lab.cluster(2), NCCL_IB_DISABLE="1").check("--transport=ibverbs", command="bench")
    assert "no RDMA device" in report.blames("backend-unavailable", "gpu1", "gpu2")["summary"]


@pytest.mark.parametrize(
    "words", ["--transport=udp", "broadcast --transport=ibverbs", "--transport=ibverbs --backend=nccl"]
)
def test_a_transport_that_cant_be_had_is_refused(lab, words):
    process = lab.cluster(1)[0].start(BINARY, "bench", *words.split())
    assert (process.wait(), "--transport" in process.err) == (2, True)
