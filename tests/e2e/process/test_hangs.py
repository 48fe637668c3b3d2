"""`ps` and `explain` on real, unchanged jobs that hang or are slow. benchmarks/ps_accuracy.py runs every fault."""

import gzip
import os
import signal
import time
from pathlib import Path

import pytest
from doctor import BINARY, Doctor, agreed, slow
from explaining import answer, explain
from launchers import AS_USER, Ssh
from troubles import TroubledJob, grade

pytestmark = [pytest.mark.quiet, pytest.mark.unsanitized]


def ps(hosts, prefix=None, **options):
    group = ["--master", hosts[0].address, "--nnodes", len(hosts)]
    return agreed([Doctor(h, *group, command="ps", prefix=(prefix or {}).get(h, ()), **options) for h in hosts])


def named(job, fault, rank, share=0, after=0):
    with job.suffering(fault, rank, share):
        time.sleep(after)
        report = ps(job.hosts)
        assert grade(report, fault, rank) == "right", report
        assert report["findings"][0]["nodes"] == [job.host_of(rank).name]
    return report


def launcher_python():
    return os.environ["LAUNCHER_PYTHON"]


def test_one_job_through_several_troubles(lab, torch_python, py_spy):
    """The doctors have no py-spy on their own PATH."""
    job = TroubledJob(lab.cluster(3), torch_python, ranks=1, env={**py_spy, "WRITES_DUMPS": "1"})
    sound = ps(job.hosts)
    assert (sound["verdict"], sound["summary"].startswith("3 ranks are making progress, at ")) == ("pass", True), sound
    assert "Read the flight recorder of 3 ranks and the stack of 3 ranks" in sound["notes"]

    assert "costs " in named(job, "slow_compute", 2, share=0.5, after=1.5)["findings"][0]["summary"]
    stuck = named(job, "loader", 1)
    assert "Rank 1 on gpu2 never entered all_reduce " in stuck["findings"][0]["summary"]
    assert "in _try_get_data" in stuck.text and "Stack of DataLoader worker" in stuck.text
    assert "os.read(read, 1)  # a sample that never comes" in stuck.text

    with job.suffering("ran_out", 0):
        assert grade(ps(job.hosts), "ran_out", 0) == "right"
        alone = Doctor(job.hosts[1], command="ps").report()
        assert (answer(alone), "--hosts" in alone["summary"]) == (("incomplete", []), True), alone
        dumps = job.write_dumps()
    pickles = explain(*dumps.glob("trace_*"))
    assert answer(pickles) == answer(explain(dumps / "json")) == ("fail", [("collective-mismatch", [0], [])]), pickles
    assert pickles["findings"][0]["symptoms"][0].startswith("ranks 1-2 wait in all_reduce ")
    assert "called barrier where ranks 1-2 called all_reduce" in pickles["findings"][0]["summary"]
    assert "in barrier" in pickles["findings"][0]["evidence"][0] and "in train" in pickles["findings"][0]["evidence"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("style", "layout", "faults"),
    [
        ("accelerate", "ddp", ["stopped_worker", "barrier"]),
        ("lightning", "ddp", ["checkpoint", "ran_out"]),
        ("spawn", "ddp", ["loader", "type"]),
        ("torchrun", "groups", ["disk", "debugger", "skipped_call"]),
        ("torchrun", "groups", ["added_call"]),
        ("torchrun", "pipeline", ["asleep", "lock", "new_group"]),
    ],
)
def test_each_launcher_and_layout(lab, launchers, py_spy, style, layout, faults):
    job = TroubledJob(lab.cluster(3), launcher_python(), style, layout, env=py_spy)
    for fault, rank in zip(faults, [3, 4, 0], strict=False):
        report = named(job, fault, rank)
        assert [each["rank"] for each in report["processes"]] == list(range(6))
        time.sleep(2)


@pytest.mark.slow
def test_lightning_is_one_job_even_without_the_right_to_read_it(lab, launchers):
    (host,) = lab.cluster(1)
    TroubledJob([host], launcher_python(), "lightning", ranks=4)
    # As under Yama, which leaves the rest of /proc open.
    for pid in host.pids():
        host.sh(f"touch {lab.folder}/nothing; mount --bind {lab.folder}/nothing /proc/{pid}/mem || true")
    report = Doctor(host, command="ps").report()
    assert [(each["rank"], each["world_size"]) for each in report["processes"]] == [(rank, 4) for rank in range(4)]
    assert report["verdict"] == "incomplete", report


@pytest.mark.slow
def test_a_link_that_drops_everything_is_found_by_the_sockets(lab, torch_python, py_spy):
    hosts = lab.cluster(3)
    job = TroubledJob(hosts, torch_python, env=py_spy)
    for hook in ("input", "output"):
        hosts[1].firewall(f"meta {hook[0]}ifname eth0 tcp sport > 32000 tcp dport > 32000 drop", hook=hook)
    time.sleep(2)
    finding = ps(job.hosts).finding("collective-timeout")
    assert (finding["severity"], finding["ranks"], "gpu2" in finding["nodes"]) == ("error", [], True), finding
    assert "with no acknowledgement" in finding["evidence"][0]


@pytest.mark.slow
def test_a_clock_that_is_ahead_makes_no_rank_late(lab, torch_python, py_spy):
    hosts = lab.cluster(3)
    ahead = {hosts[1]: ["env", f"LD_PRELOAD={Path(BINARY).parent}/tests/libclock_ahead.so"]}
    job = TroubledJob(hosts, torch_python, ranks=1, env=py_spy, prefix=ahead)
    ps(hosts, ahead).assert_passed()
    with job.suffering("slow_compute", 2, 0.4):
        time.sleep(1.5)
        assert grade(ps(hosts, ahead), "slow_compute", 2) == "right"


@pytest.mark.parametrize("layout", [slow("groups"), slow("pipeline")])
def test_the_rank_that_a_straggler_delays_is_not_blamed(lab, torch_python, py_spy, layout):
    job = TroubledJob(lab.cluster(3), torch_python, layout=layout, env=py_spy)
    ps(job.hosts).assert_passed()
    named(job, "slow_compute", 2, share=0.6, after=2.5)


@pytest.mark.slow
def test_over_ssh_it_finds_the_py_spy_beside_the_jobs_interpreter(lab, torch_python, py_spy, tmp_path):
    hosts = lab.cluster(2)
    ssh = Ssh(lab, hosts).serve(*hosts)
    venv = tmp_path / "bin"
    venv.mkdir()
    (venv / "python").symlink_to(torch_python)
    (venv / "py-spy").symlink_to(os.environ["PY_SPY"])
    # In a user namespace, only what that same sshd started may be looked at.
    starts = {host: [*AS_USER, "ssh", host.name, f"cd {lab.folder}; OMP_NUM_THREADS=1"] for host in hosts}
    job = TroubledJob(hosts, str(venv / "python"), ranks=1, prefix=starts, started_on=ssh.login)
    with job.suffering("lock", 1):
        report = Doctor(ssh.login, "--hosts", "gpu[1-2]", command="ps", prefix=AS_USER).report()
    assert grade(report, "lock", 1) == "right", report


@pytest.mark.slow
def test_the_dumps_of_a_job_with_a_late_rank(lab, torch_python):
    job = TroubledJob(lab.cluster(3), torch_python, layout="groups", env={"WRITES_DUMPS": "1"})
    with job.suffering("asleep", 3):
        dumps = job.write_dumps()
    assert answer(explain(dumps)) == ("warn", [("rank-stalled", [3], [])])
    for file in (dumps / "json").iterdir():
        file.unlink()
    (dumps / "trace_0.gz").write_bytes(gzip.compress((dumps / "trace_0").read_bytes()))
    (dumps / "trace_0").unlink()
    (dumps / "trace_3").unlink()
    assert answer(explain(dumps)) == ("fail", [("missing-ranks", [3], [])])


@pytest.mark.slow
def test_ranks_that_python_has_adopted_are_leftovers(lab, torch_python):
    (host,) = lab.cluster(1)
    adopt = "import ctypes, subprocess, sys, time; ctypes.CDLL(None).prctl(36, 1); "
    adopt += "print(subprocess.Popen(sys.argv[1:]).pid, flush=True); time.sleep(300)"
    job = TroubledJob([host], torch_python, prefix={host: [torch_python, "-c", adopt]})
    ps([host]).assert_passed()
    os.kill(int(job.launchers[0].out.split()[0]), signal.SIGKILL)
    assert answer(ps([host])) == ("fail", [("orphan-process", [0, 1], ["gpu1"])])
