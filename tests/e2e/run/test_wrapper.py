"""`run` must be invisible to a job and to whoever started it."""

import contextlib
import hashlib
import json
import os
import pty
import random
import signal
import subprocess
import sys
import termios
import time

import pytest
from doctor import BINARY, assert_nothing_left, slow
from lab import SEARCH_PATH, wait_for
from running import helpers_on, last_word, wrapped

NO_CHECK = (
    'ddpdoctor: the job is launched without a check: the doctor can\'t read how "sh" starts the job; '
    "to get one, move `ddpdoctor run --` to just before torchrun or python\n"
)


@pytest.fixture
def host(lab):
    return lab.host("gpu1")


def start(host, script, *flags, **options):
    return host.start(*wrapped(*flags), "sh", "-c", script, **options)


def piped(host, *command, **options):
    return subprocess.Popen([*host.enter(), *wrapped(), *command], env={"PATH": SEARCH_PATH}, **options)


def test_input_output_and_status_pass_and_nothing_is_left(host, tmp_path):
    before = set(os.listdir(tmp_path))
    job = start(host, "cat; printf 'no newline' >&2; exit 7", stdin=subprocess.PIPE, env={"TMPDIR": str(tmp_path)})
    job.popen.stdin.write(b"typed\n")
    job.popen.stdin.close()
    assert (job.wait(), job.out, job.err) == (7, "typed\n", NO_CHECK + "no newline")
    assert_nothing_left([host])
    assert len(set(os.listdir(tmp_path)) - before) == 2  # the test's own two


def test_the_job_has_the_callers_signals_descriptors_and_variables(host):
    script = "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; env | sort"
    env = {"OMP_NUM_THREADS": "3", "TORCH_NCCL_TRACE_BUFFER_SIZE": "7"}
    plain, ours = (host.start("nohup", *prefix, "sh", "-c", script, env=env) for prefix in ([], wrapped()))
    assert (plain.wait(), ours.wait()) == (0, 0)
    added = [line.split("=")[0] for line in ours.out.splitlines() if line not in plain.out.splitlines()]
    assert added == ["NCCL_RAS_ADDR", "TORCH_FR_DUMP_TEMP_FILE"]
    assert set(plain.out.splitlines()) <= set(ours.out.splitlines())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_it_dies_of_the_jobs_signal_and_says_so(host, number):
    job = start(host, f"ulimit -c 0; kill -{number} $$")
    assert job.wait() == -number
    assert f"The job's process on gpu1 ended by signal {number}" in last_word(job)


@pytest.mark.parametrize("to_all", [False, True])
def test_a_signal_reaches_the_job_once(host, to_all):
    count = "import signal, time\nsignal.signal(10, lambda *_: print('got it', flush=True))\nprint(flush=True)\n"
    job = host.start(*wrapped(), sys.executable, "-c", count + "time.sleep(60)")
    wait_for(lambda: job.out)
    (os.killpg if to_all else os.kill)(job.pid, signal.SIGUSR1)
    wait_for(lambda: "got it" in job.out)
    job.popen.terminate()
    assert (job.wait(), job.out, "failed" in job.err) == (-signal.SIGTERM, "\ngot it\n", False)


def test_on_a_terminal_the_job_has_one_and_gets_ctrl_c(host):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (33, 111))
    script = "trap 'echo interrupted; exit 3' INT; [ -t 1 ] && [ -t 2 ] && stty size <&1; printf '50%%\\r'; "
    script += "for _ in $(seq 600); do sleep 0.1; done"
    # A suite that runs in the background inherits an ignored SIGINT.
    line = [*host.enter(), "env", "--default-signal=INT", "setsid", "--ctty", *wrapped(), "sh", "-c", script]
    job = subprocess.Popen(line, env={"PATH": SEARCH_PATH}, stdin=theirs, stdout=theirs, stderr=theirs)
    os.set_blocking(ours, False)
    shown = bytearray()

    def shows(text):
        with open(ours, "rb", buffering=0, closefd=False) as terminal:
            shown.extend(terminal.read() or b"")
        return text in shown

    wait_for(lambda: shows(b"33 111\r\n50%\r"))
    os.write(ours, b"\x03")
    assert (job.wait(60), shows(b"interrupted\r\n"), shown.count(b"interrupted")) == (3, True, 1)


def test_a_reader_that_leaves_ends_the_job_as_usual(host):
    job = piped(host, "yes", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    job.stdout.read(10)
    job.stdout.close()
    assert job.wait(60) == -signal.SIGPIPE


@pytest.mark.parametrize("megabytes", [40, slow(1024)])
def test_output_arrives_byte_for_byte_while_its_relays_are_killed_and_stopped(host, megabytes):
    write = f"import random, sys\nrandom.seed(1)\nfor _ in range({megabytes}): "
    write += "sys.stdout.buffer.write(random.randbytes(1 << 20))"
    job = piped(host, sys.executable, "-c", write, stdout=subprocess.PIPE)
    chance, wanted, got = random.Random(1), hashlib.md5(), hashlib.md5()
    for count in range(megabytes):
        wanted.update(chance.randbytes(1 << 20))
        got.update(job.stdout.read(1 << 20))
        for pid in helpers_on(host, "ddp-relay") if count % (megabytes // 10) == 1 else []:
            os.kill(pid, signal.SIGKILL if count % 3 else signal.SIGSTOP)
    assert (job.stdout.read(), job.wait(60), got.digest()) == (b"", 0, wanted.digest())


def test_what_outlives_the_job_keeps_its_output_and_holds_nothing_up(host, tmp_path):
    job = start(host, "(while [ ! -e go ]; do sleep 0.05; done; echo later) & echo first")
    assert (job.wait(), job.out) == (0, "first\n")
    (tmp_path / "go").touch()
    wait_for(lambda: job.out == "first\nlater\n")
    assert_nothing_left([host])


def test_killing_it_kills_the_job_as_it_would_have(host):
    job = start(host, "echo; exec sleep 100")
    wait_for(lambda: job.out)
    job.popen.kill()
    assert_nothing_left([host])


def test_the_report_is_written_even_where_the_watcher_was_stopped(host, tmp_path):
    job = start(host, "while [ ! -e go ]; do sleep 0.05; done", "--json", "report.json")
    wait_for(lambda: helpers_on(host, "ddp-watch"))
    for pid in helpers_on(host, "ddp-watch"):
        with contextlib.suppress(ProcessLookupError):  # its short-lived children have its name
            os.kill(pid, signal.SIGSTOP)
    time.sleep(0.1)
    (tmp_path / "go").touch()
    assert (job.wait(), job.err) == (0, NO_CHECK)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["command"], report["verdict"]) == ("run", "incomplete")
    host.lab.reports.append(tmp_path / "report.json")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ([], "name the job's command"),
        (["--", "no-such-program"], 'can\'t run "no-such-program"'),
        (["--stall-limit", "60", "--", "true"], "needs --stop-on-hang"),
        (["--json", "/no/such/folder/report.json", "--", "true"], "/no/such/folder"),
        (["--stop-on-hnag", "--", "true"], "--stop-on-hang"),
    ],
)
def test_where_it_launches_nothing_it_exits_with_125(host, line, words):
    job = host.start(BINARY, "run", *line)
    assert (job.wait(), words in job.err) == (125, True), job.err
