"""No output destroys a file that it was not meant to replace, and none is lost without a word."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from doctor import BINARY, BRIEF, rank_env

SAVED = Path(__file__).parents[2] / "saved/schema-1"
FORMATS = ["--json", "--html", "--markdown", "--junit", "--prometheus"]


def shell(lab, line):
    host = lab.hosts[0] if lab.hosts else lab.host("laptop")
    process = host.start("bash", "-c", line, env={"D": BINARY})
    return process.wait(), process.out + process.err


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "check --nproc-per-node 1 --json train.py",
        "check --emit-env train.py",
        "bench --csv train.py",
        "smoke --good-hosts train.py",
        "smoke --good-hosts slots",
        "smoke --only compute --good-hosts hosts",
        "explain --json logs/rank*.log",
        "explain logs --html logs/rank0.log",
        "explain logs --markdown logs/empty.log",
        "explain --junit link logs",
        "report --html a.json b.json",
        "report a.json --json package.json",
        "smoke --hostfile hosts --good-hosts hosts",
        "smoke --baseline b.json --json ./b.json",
        "report - --json a.json < a.json",
    ],
)
def test_a_users_file_is_never_replaced(lab, line):
    work = lab.folder / "work"
    (work / "logs").mkdir(parents=True)
    texts = {"train.py": "import torch\n", "hosts": "localhost\n", "slots": "gpu1 slots=8\n", "logs/empty.log": ""}
    texts |= {"package.json": '{"schema": 1}\n', "logs/rank0.log": "step 1\n", "logs/rank1.log": "step 1\n"}
    for name, text in texts.items():
        (work / name).write_text(text)
    shutil.copy(SAVED / "check.json", work / "a.json")
    shutil.copy(SAVED / "baseline.json", work / "b.json")
    (work / "link").symlink_to("train.py")
    before = files_in(work)
    code, text = shell(lab, f"cd work; $D {line}")
    assert (code, files_in(work)) == (2, before)
    assert "would overwrite" in text


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("check", [*FORMATS, "--emit-env"]),
        ("bench -b 8 -e 8", ["--csv"]),
        ("smoke --only compute", ["--good-hosts"]),
        ("explain job.log", FORMATS),
    ],
)
def test_an_earlier_output_and_an_empty_file_are_replaced(lab, command, flags):
    (lab.folder / "job.log").write_text("step 1\n")
    files = [lab.folder / flag[2:] for flag in flags]
    for file in files:
        file.touch()
    for _ in range(2):
        inodes = [file.stat().st_ino for file in files]
        code, text = shell(lab, f"$D {command} " + " ".join(f"{flag} {flag[2:]}" for flag in flags))
        assert code == 0, text
        assert all(
            file.stat().st_size > 0 and file.stat().st_ino != old for file, old in zip(files, inodes, strict=True)
        )


@pytest.mark.parametrize(
    "line", ["check", "check --json -", "bench -b 8 -e 8", "explain port-in-use", "--help", "report a"]
)
def test_standard_output_that_is_full(lab, line):
    shutil.copy(SAVED / "check.json", lab.folder / "a")
    code, text = shell(lab, f"$D {line} > /dev/full")
    assert code == 2
    assert "No space left on device" in text


def test_a_reader_that_has_had_enough_is_no_failure(lab):
    assert shell(lab, "set -o pipefail; $D check | true") == (0, "")


FILL = "! cat /dev/zero > disk/filler 2> /dev/null"
MISHAPS = {
    "a full disk": (FILL, "disk/old", "No space"),
    "a link to a full disk": (f"ln -s disk/old link; {FILL}", "link", "No space"),
    "a full disk, mounted by itself": (f"touch one; mount --bind disk/old one; {FILL}", "one", "No space"),
    "ulimit -f": ("ulimit -f 8", "disk/old", "too large"),
}


@pytest.mark.parametrize(("mishap", "output", "cause"), MISHAPS.values(), ids=MISHAPS)
def test_a_write_that_fails_leaves_the_old_file_whole(lab, mishap, output, cause):
    old = '{"schema": 1, "command": "check", "verdict": "pass"}'
    shell(lab, f"mkdir disk; mount -t tmpfs -o size=64k none disk; printf %s '{old}' > disk/old")
    code, text = shell(lab, f"{mishap}; $D report {SAVED / 'smoke.json'} --json {output} > /dev/null")
    assert code == 2 and cause in text, text
    assert shell(lab, "rm -f disk/filler; ls -A disk; cat disk/old") == (0, f"old\n{old}")
    assert not list(lab.folder.glob(".draft*"))


def test_a_link_stays_a_link(lab):
    (lab.folder / "latest.json").symlink_to("monday.json")
    assert shell(lab, "$D check --json latest.json && $D check --json latest.json")[0] == 0
    assert (lab.folder / "latest.json").is_symlink()
    assert json.loads((lab.folder / "monday.json").read_text())["verdict"] == "pass"


def test_a_quota_that_shows_only_when_the_file_is_closed(lab):
    # As on NFS. The draft's name is not known beforehand, so every close fails once the libraries are loaded.
    line = f"$D report {SAVED / 'check.json'} --html out"
    closes = shell(
        lab, f"strace -e trace=close,write -o trace {line} > /dev/null; rm out; sed '/^write/Q' trace | wc -l"
    )
    code, text = shell(lab, f"strace -o trace -e inject=close:error=EDQUOT:when={int(closes[1]) + 1} {line}")
    assert code == 2 and "quota" in text, text
    assert not [*lab.folder.glob("out"), *lab.folder.glob(".draft*")]


def test_a_pipe_that_nobody_reads(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDWR | os.O_NONBLOCK)
    os.write(reader, bytes(1 << 20))
    line = [BINARY, "report", SAVED / "check.json", "--json", tmp_path / "pipe", "--timeout", "1"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=30)
    os.close(reader)
    assert done.returncode == 2 and "accepted no data within --timeout" in done.stderr


@pytest.mark.parametrize("timeouts", [(BRIEF, BRIEF + 2), (BRIEF + 2, BRIEF)], ids=["group first", "group last"])
@pytest.mark.parametrize("met", [2, 3])
def test_a_node_that_is_cut_off_leaves_the_groups_files_alone(lab, timeouts, met):
    hosts = lab.cluster(4)
    hosts[1].resolve({"gpu2": "127.0.1.1"})
    for host in hosts[met:]:
        hosts[0].firewall(f"ip saddr {host.address} drop")
    line = [BINARY, "check", "--json", "report", "--emit-env", "fix", "--timeout"]
    processes = [host.start(*line, timeouts[rank >= met], env=rank_env(rank, 4)) for rank, host in enumerate(hosts)]
    assert [process.wait() for process in processes] == [1] * 4
    assert len(json.loads((lab.folder / "report").read_text())["nodes"]) == met
    assert "GLOO_SOCKET_IFNAME=eth0" in (lab.folder / "fix").read_text()
    # A later run is no rival, however small.
    assert hosts[3].start(*line, BRIEF).wait() == 0
    assert len(json.loads((lab.folder / "report").read_text())["nodes"]) == 1
