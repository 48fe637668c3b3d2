"""`run` around real jobs on three hosts."""

import contextlib
import os
import random
import signal
import time

import pytest
from doctor import Doctor, agreed, assert_nothing_left, rank_env, slow
from explaining import JOB, answer
from lab import wait_for
from running import causes_in, helpers_on, last_word, report_of, troubled, wrapped
from troubles import TroubledJob

pytestmark = pytest.mark.unsanitized


def torchrun(hosts, python, *job, flags=(), own=None, only=None, env=None):
    """`own` maps a host to further flags of torchrun's."""
    processes, env = [], {"OMP_NUM_THREADS": "1", **(env or {})}
    for index, host in enumerate(hosts):
        group = [f"--nnodes={len(hosts)}", f"--node-rank={index}", "--master-addr", hosts[0].address]
        line = [*wrapped("--json", f"{host.name}.json", *flags), python, "-m", "torch.distributed.run", *group]
        if only is None or host in only:
            processes.append(host.start(*line, *(own or {}).get(host, []), JOB, *job, env=env))
    return processes


def await_words(job, words, seconds=60):
    wait_for(lambda: all(words in launcher.err for launcher in job.launchers), seconds)


def test_tried_fixes_are_applied_and_a_failure_has_one_cause(lab, torch_python):
    hosts = lab.cluster(3)
    for host in hosts:
        host.resolve({host.name: "127.0.1.1"})
    jobs = torchrun(hosts, torch_python, "exception", 1, 10, 60, own={hosts[2]: ["--node_rank", "1"]})
    for job in jobs:
        assert (job.wait(), "at the fault" in job.out) == (1, True), job.err
        assert "fixed duplicate-rank with --node" in job.err and "GLOO_SOCKET_IFNAME=eth0 on gpu[1-3]" in job.err
        assert "raised ValueError at faulty_job.py" in last_word(job)
        assert [code for code, _ in causes_in(last_word(job))] == ["rank-exception"]
        assert answer(report_of(job))[0] == "fail"
    assert_nothing_left(hosts)


@pytest.mark.slow
def test_a_rank_that_leaves_without_a_word_is_named(lab, torch_python):
    job = troubled(lab.cluster(3), torch_python, ranks=1)
    job.order("left", 1)
    first = job.launchers[0]
    assert (first.wait(), causes_in(last_word(first))) == (1, [("peer-died", "gpu2")]), first.err


@pytest.mark.slow
def test_a_job_that_is_cancelled_during_a_short_pause_blames_no_rank(lab, torch_python):
    job = troubled(lab.cluster(1), torch_python)
    with job.suffering("evaluation", 0):
        time.sleep(6)
        job.launchers[0].popen.terminate()
        job.launchers[0].wait()
    assert "ddpdoctor: " not in job.launchers[0].err


def test_a_fault_that_is_shown_to_be_fatal_stops_the_launch_on_all_nodes(lab, torch_python):
    hosts = lab.cluster(2)
    (lab.folder / "job.py").write_text("print('launched')")
    hosts[1].firewall("tcp dport > 32000 tcp flags == syn reject with tcp reset")
    hosts[0].firewall("tcp dport > 32000 tcp flags == syn reject with tcp reset")

    def ended(*flags):
        line = [*wrapped(*flags), torch_python, "job.py"]
        jobs = [host.start(*line, env=rank_env(rank, 2)) for rank, host in enumerate(hosts)]
        return [(job.wait(), job.out, causes_in(job.err)[0][0]) for job in jobs]

    assert ended() == 2 * [(125, "", "port-blocked")]
    assert ended("--keep-going") == 2 * [(0, "launched\n", "port-blocked")]


@pytest.mark.parametrize(("late", "seconds"), [(0, 4), slow(0, 65), slow(1, 65)])
def test_a_node_that_is_late_still_joins_and_the_job_ends_quietly(lab, torch_python, late, seconds):
    hosts = lab.cluster(2)
    flags, started = ["--timeout=1"] if seconds < 20 else [], time.monotonic()
    (early,) = torchrun(hosts, torch_python, "none", 0, 5, 60, flags=flags, only=[hosts[1 - late]])
    # Its real ranks are then at the master's port, where no doctor may answer them.
    wait_for(lambda: "without a check: only 1 of 2 doctors" in early.err)
    time.sleep(max(4, started + seconds - time.monotonic()))
    (last,) = torchrun(hosts, torch_python, "none", 0, 5, 60, flags=flags, only=[hosts[late]])
    assert [(job.wait(), job.err.count("ddpdoctor: ")) for job in (early, last)] == [(0, 1), (0, 1)], early.err
    assert_nothing_left(hosts)


@pytest.mark.quiet
def test_a_deadlock_is_told_and_stopped_on_request(lab, torch_python, py_spy):
    job = troubled(lab.cluster(2), torch_python, "--stop-on-hang", env=py_spy)
    with job.suffering("barrier", 2):
        await_words(job, "error[collective-mismatch] gpu2")
    for launcher in job.launchers:
        assert launcher.wait() == 124
        assert "Rank 2 on gpu2 called barrier where" in last_word(launcher)
        assert answer(report_of(launcher)) == ("fail", [("collective-mismatch", [2], ["gpu2"])])
    assert_nothing_left(job.hosts)


@pytest.mark.slow
def test_a_pause_and_a_straggler_are_told_once_and_nothing_is_stopped(lab, torch_python, py_spy):
    job = troubled(lab.cluster(3), torch_python, "--stop-on-hang", ranks=1, env=py_spy)
    with job.suffering("slow_compute", 2, 0.5):
        await_words(job, "warning[slow-rank] gpu3")
    with job.suffering("evaluation", 0):
        await_words(job, "Rank 0 on gpu1 never entered", 30)
        beside = agreed([Doctor(host, "--master=gpu1", "--nnodes=3", command="ps") for host in job.hosts])
        assert answer(beside) == ("warn", [("rank-stalled", [0], ["gpu1"])])
    await_words(job, "the job has resumed after a pause of")
    with job.suffering("evaluation", 0):
        time.sleep(24)
    for launcher in job.launchers:
        assert causes_in(launcher.err)[:2] == [("slow-rank", "gpu3"), ("rank-stalled", "gpu1")]
        assert (launcher.err.count("rank-stalled"), "stopping" in launcher.err) == (1, False), launcher.err


@pytest.mark.slow
def test_a_stall_past_the_users_limit_is_stopped_also_behind_a_shell_script(lab, torch_python, py_spy):
    hosts = lab.cluster(3)
    prefix = {
        host: [*wrapped("--stop-on-hang", "--stall-limit=8"), "sh", "-c", '"$@"; exit $?', "sh"] for host in hosts
    }
    job = TroubledJob(hosts, torch_python, ranks=1, env=py_spy, prefix=prefix)
    with job.suffering("loader", 1):
        assert [launcher.wait() for launcher in job.launchers] == [124] * 3
    assert all("Rank 1 on gpu2 never entered" in last_word(launcher) for launcher in job.launchers)
    assert_nothing_left(hosts)


@pytest.mark.slow
@pytest.mark.parametrize("style", ["torchrun", "accelerate"])
@pytest.mark.parametrize(
    ("fault", "rank", "code"),
    [
        ("exception", 3, "rank-exception"),
        ("killed", 4, "host-out-of-memory"),
        ("cut", 2, "peer-died"),
        ("cut", 0, "peer-died"),
    ],
)
def test_each_failure_ends_in_its_single_cause(lab, launchers, py_spy, style, fault, rank, code):
    job = troubled(lab.cluster(3), os.environ["LAUNCHER_PYTHON"], style=style, env=py_spy)
    job.order("short_timeout", 0)
    job.await_words("shortened", 6)
    culprit = job.host_of(rank)
    lab.switch.sh(f"ip link set {lab.ports[culprit]} down") if fault == "cut" else job.order(fault, rank)
    for launcher in job.launchers:
        assert launcher.wait() == 1
        assert causes_in(last_word(launcher)) == [(code, culprit.name)], launcher.err


@pytest.mark.slow
def test_it_outlasts_a_restart_of_torchruns(lab, torch_python, py_spy):
    (host,) = lab.cluster(1)
    # In a store that is kept, the new ranks would find the old ones' addresses.
    restarts = {"PET_MAX_RESTARTS": "1", "PET_STANDALONE": "1", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    job = troubled([host], torch_python, "--stop-on-hang", ranks=3, env={**py_spy, **restarts})
    text = job.order("exception", 1)
    job.await_words(f"began {text}")
    job.order("none", 0)
    job.await_words("ready", 6)
    job.order("barrier", 2)
    assert job.launchers[0].wait() == 124
    assert "Rank 2 on gpu1 called barrier" in last_word(job.launchers[0])


@pytest.mark.slow
def test_a_job_finishes_whichever_helper_is_killed_or_stopped_and_when(lab, torch_python):
    hosts, chance, hits = lab.cluster(2), random.Random(), 0
    while hits < 50:
        jobs = torchrun(hosts, torch_python, "none", 0, 1500, 60, flags=["--timeout=2"])
        time.sleep(chance.choice([0.05, 0.1, 0.2]))
        while all(job.popen.poll() is None for job in jobs):
            for pid in chance.sample(helpers := helpers_on(chance.choice(hosts)), min(len(helpers), 1)):
                try:
                    os.kill(pid, chance.choice([signal.SIGKILL, signal.SIGSTOP]))
                    hits += 1
                except ProcessLookupError:
                    continue
            time.sleep(chance.uniform(0.2, 2))
        assert [(job.wait(), job.out) for job in jobs] == 2 * [(0, "at the fault\n")], jobs[0].err + jobs[1].err
        assert_nothing_left(hosts)


@pytest.mark.slow
@pytest.mark.parametrize("chore", ["slow_start", "compile"])
def test_a_long_start_or_a_compile_is_no_error(lab, torch_python, py_spy, chore):
    env = {**py_spy, "TORCHINDUCTOR_CACHE_DIR": str(lab.folder / "inductor")}
    jobs = torchrun(lab.cluster(2), torch_python, chore, 1, 50, 280, flags=["--stop-on-hang"], env=env)
    for job in jobs:
        assert (job.wait(300), job.out, "error[" in job.err) == (0, "at the fault\n", False), job.err


@pytest.mark.slow
def test_it_outlasts_a_node_that_joins_an_elastic_job(lab, torch_python):
    hosts = lab.cluster(2)
    group = ["--nnodes=1:2", "--rdzv-backend=c10d", "--rdzv-endpoint=gpu1:29400", "--rdzv-conf=last_call_timeout=1"]
    line = [*wrapped("--stop-on-hang", "--timeout=2"), torch_python, "-m", "torch.distributed.run", *group]
    env = {"OMP_NUM_THREADS": "1", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    first = hosts[0].start(*line, "--max-restarts=1", JOB, "awaits_company", 0, 200, 60, env=env)
    wait_for(lambda: first.out, 60)
    second = hosts[1].start(*line, "--max-restarts=1", JOB, "awaits_company", 0, 200, 60, env=env)
    for job, starts in ((first, 2), (second, 1)):
        assert (job.wait(120), job.out, "error[" in job.err) == (0, starts * "at the fault\n", False), job.err
    assert_nothing_left(hosts)


@pytest.mark.slow
def test_whenever_the_started_process_is_killed_or_stopped_the_job_ends_as_without_it(lab, torch_python):
    (host,), chance = lab.cluster(1), random.Random()
    # torchrun dies of SIGTERM before it has started its ranks, and later ends them and exits with 1.
    statuses = {signal.SIGKILL: [-9], signal.SIGTERM: [-15, 1], signal.SIGSTOP: []}
    hits = 0
    while hits < 50:
        number, moment = chance.choice(list(statuses)), chance.uniform(0, chance.choice([0.3, 6]))
        (job,) = torchrun([host], torch_python, "none", 0, 1500, 60, own={host: ["--nproc-per-node=2"]})
        time.sleep(moment)
        if job.popen.poll() is not None:
            continue
        job.popen.send_signal(number)
        hits += 1
        if number == signal.SIGSTOP:
            time.sleep(chance.uniform(0, 6))
            job.popen.send_signal(signal.SIGCONT)
        status = job.wait()
        has_finished = status == 0 and job.out == 2 * "at the fault\n"
        assert has_finished or status in statuses[number], (number, moment, job.err)
        # Ranks outlive a torchrun that was killed, with or without the doctor.
        for pid in set(host.pids()) - set(helpers_on(host)) if number == signal.SIGKILL else []:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert_nothing_left([host])
