"""The rehearsal with the real PyTorch: what only it can find, and that it harms and leaves nothing."""

import signal
from pathlib import Path

import pytest
from doctor import BRIEF, Doctor, Job, agreed, assert_nothing_left, slow, wait_for_listener
from lab import wait_for

# It is run by every interpreter, and acts only in the ranks of a rehearsal.
HOOK = "import os, sys\nif 'DDPDOCTOR_REHEARSAL' in os.environ and 'LOCAL_RANK' in os.environ:\n    {}\n"
STUBBORN = "os.system('setsid sh -c \"trap : TERM; sleep 500; sleep 500\" &'); "
STUBBORN += "open('../started', 'w'); os.read(os.pipe()[0], 1)"


@pytest.fixture
def env(lab, launchers):
    (lab.folder / "train.py").write_text("open('it ran', 'w')\n")
    (lab.folder / "scratch").mkdir()
    yield {**launchers, "TMPDIR": str(lab.folder / "scratch")}
    assert not (lab.folder / "it ran").exists()
    assert [each.name for each in (lab.folder / "scratch").iterdir() if each.name != "started"] == []


def hooked(lab, statement):
    (lab.folder / "hook").mkdir()
    (lab.folder / "hook/sitecustomize.py").write_text(HOOK.format(statement))
    return {"PYTHONPATH": "hook"}


def test_a_flag_of_the_scripts_that_torchrun_takes_for_its_own(lab, env):
    report = Doctor(lab.cluster(1)[0], "torchrun", "--standalone", "train.py", "--r", "8", env=env).report()
    assert report["verdict"] == "fail" and "ambiguous option: --r" in report.text


def test_a_variable_that_no_rule_knows(lab, env):
    hosts = lab.cluster(2)
    report = Job(hosts, **env).change(hosts[1], TORCH_DISTRIBUTED_DEBUG="LOUD").check("python", "train.py")
    assert report.found("error")[0][1] == ["gpu2"] and "TORCH_DISTRIBUTED_DEBUG" in report.text
    assert report.stage("rehearsal")["status"] == "fail"
    assert_nothing_left(hosts)


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        (
            "os.write(2, b'the flux is wrong, token=hf_abcdefghijklmnopqrstuvwxyzABCDEFGH\\n'); os._exit(3)",
            "rehearsal-failed",
        ),
        ("os.write(2, b'OSError: [Errno 24] Too many open files\\n'); os._exit(1)", "file-limit"),
    ],
    ids=["unknown", "known"],
)
def test_a_failure_goes_through_the_log_rules(lab, env, statement, code):
    hosts = lab.cluster(2)
    report = Job(hosts, **env).change(hosts[1], **hooked(lab, statement)).check("python", "train.py")
    (evidence,) = report.blames(code, "gpu2")["evidence"]
    assert ("flux" in evidence or "Errno 24" in evidence) and "hf_abc" not in report.text + str(dict(report))
    assert_nothing_left(hosts)


@pytest.mark.slow
def test_it_has_a_deadline(lab, env):
    hosts = lab.cluster(2)
    report = Job(hosts, **env).change(hosts[1], **hooked(lab, STUBBORN)).check("python", "train.py", timeout=BRIEF)
    assert report["verdict"] == "incomplete" and report.found("warning") == [("not-tested", ["gpu2"])]
    assert_nothing_left(hosts)


@pytest.mark.parametrize("how", [signal.SIGINT, slow(signal.SIGKILL)])
def test_a_doctor_that_is_ended_leaves_nothing(lab, env, how):
    hosts = lab.cluster(1)
    doctor = Doctor(hosts[0], "torchrun", "--master-port=29500", "train.py", env={**env, **hooked(lab, STUBBORN)})
    wait_for((lab.folder / "scratch/started").exists)
    doctor.process.popen.send_signal(how)
    assert doctor.process.wait() in (3, -signal.SIGKILL)
    assert_nothing_left(hosts)


def test_it_is_skipped_beside_a_live_job(lab, env):
    hosts = lab.cluster(2)
    serve = "import socket, time; s = socket.create_server(('', 29500)); c = s.accept(); print(flush=1); time.sleep(99)"
    store = hosts[0].start("python3", "-c", serve)
    wait_for_listener(hosts[0], 29500)
    hosts[1].start(
        "python3", "-c", "import socket, time; s = socket.create_connection(('gpu1', 29500)); time.sleep(99)"
    )
    wait_for(lambda: store.out)
    report = Job(hosts, **env).check("python", "train.py")
    assert report.stage("rehearsal") == {
        "name": "rehearsal",
        "status": "skipped",
        "detail": "a live job holds the port",
    }


@pytest.mark.parametrize(
    "line",
    [
        slow(
            "torchrun --nnodes=1:4 --rdzv-backend=c10d --rdzv-endpoint=gpu1 --rdzv-id=job --log-dir=logs -r 3 -m train"
        ),
        slow("torchrun --nnodes=2 --rdzv-backend=c10d --rdzv-endpoint=store --rdzv-conf=store_type=file train.py"),
        slow("python -m torch.distributed.launch --nnodes=2 --node_rank={} --master_addr=gpu1 train.py"),
        slow("--python python --nnodes=2 --node-rank={} --master-addr=gpu1 --nproc-per-node=2"),
        slow("--rank {} --world-size 2 --init-method tcp://gpu1:29411 python train.py"),
        "--rank {} --world-size 2 --init-method file://{folder}/store python train.py",
        slow(
            "deepspeed -H hosts --no_ssh --node_rank {} --master_addr gpu1 "
            "--enable_each_rank_log logs --save_pid train.py"
        ),
    ],
)
def test_each_way_to_meet_is_rehearsed_and_writes_nothing(lab, env, line):
    hosts = lab.cluster(2)
    (lab.folder / "hosts").write_text("gpu1 slots=1\ngpu2 slots=1\n")
    files = set(lab.folder.iterdir())
    doctors = [
        Doctor(host, *line.format(n, folder=lab.folder).split(), env=env, timeout=15) for n, host in enumerate(hosts)
    ]
    report = agreed(doctors)
    assert report["summary"].startswith("shown to work"), report
    assert {Path(path).suffix for path in set(lab.folder.iterdir()) - files} == {".json", ".out", ".err"}
    assert_nothing_left(hosts)


def test_a_peer_without_a_command_leaves_it_incomplete(lab, env):
    first, second = Job(lab.cluster(2), **env).env.items()
    report = agreed([Doctor(first[0], "python", "train.py", env=first[1]), Doctor(second[0], env=second[1])])
    assert report["verdict"] == "incomplete" and "gpu2 had no command" in report["summary"]
