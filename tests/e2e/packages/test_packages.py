"""The man page and the completions. The slow suite builds and installs the packages."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest
from doctor import BINARY
from lab import wait_for

BUILD = Path(BINARY).parent
MADE = BUILD / "packaging"
COMMANDS = ["check", "bench", "train", "smoke", "explain", "ps", "report"]


def output(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300, **options).stdout


def test_version_says_what_is_built_in():
    assert re.match(
        r"ddpdoctor [\d.]+\nGloo [\d.]+: tcp.*\nNCCL.*loaded at run time\noneDNN", output(BINARY, "--version")
    )


def test_the_man_page_has_every_flag_of_help():
    done = subprocess.run(["man", "--warnings", "-l", MADE / "ddpdoctor.1"], capture_output=True, text=True, check=True)
    assert done.stderr == ""
    for command in COMMANDS:
        assert f"ddpdoctor {command} [OPTIONS]" in done.stdout
        flags = set(re.findall(r"--[a-z-]+", output(BINARY, command, "--help"))) - {"--help"}
        assert [flag for flag in flags if flag not in done.stdout] == []


COMPLETIONS = [
    ("ddpdoctor sm", "ddpdoctor smoke"),
    ("ddpdoctor smoke --good", "--good-hosts"),
    ("ddpdoctor train --model resnet5", "resnet50"),
    ("ddpdoctor bench allg", "allgather"),
    ("ddpdoctor explain mtu-b", "mtu-black-hole"),
    ("ddpdoctor report --html page mon", "monday.json"),
]
SHELLS = {
    "bash": (["bash", "--norc", "-i"], f". {MADE}/ddpdoctor.bash"),
    "zsh": (["zsh", "-f", "-i"], f"fpath=({MADE} $fpath); autoload compinit; compinit -u -D"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(tmp_path, shell):
    (tmp_path / "monday.json").touch()
    command, setup = SHELLS[shell]
    lines = tmp_path / "lines"
    lines.touch()
    keyboard, terminal = pty.openpty()
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TERM": "xterm"}
    process = subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=terminal, stdout=terminal, stderr=terminal, cwd=tmp_path, env=env
    )

    def enter(keys):
        count = len(lines.read_text().splitlines())
        os.write(keyboard, keys.encode() + b"\n")

        def has_run():
            if select.select([keyboard], [], [], 0)[0]:
                os.read(keyboard, 65536)
            return len(lines.read_text().splitlines()) > count

        wait_for(has_run)
        return lines.read_text().splitlines()[-1]

    try:
        enter(f'ddpdoctor() {{ echo "ddpdoctor $*" >> lines; }}; {setup}; ddpdoctor')
        for typed, wanted in COMPLETIONS:
            assert wanted in enter(typed + "\t")
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)


def test_fish_completes(tmp_path):
    (tmp_path / "monday.json").touch()
    for typed, wanted in COMPLETIONS:
        script = f"source {MADE}/ddpdoctor.fish; complete -C '{typed}'"
        offered = output("fish", "--no-config", "-c", script, cwd=tmp_path, env={**os.environ, "HOME": str(tmp_path)})
        assert [line.split("\t")[0] for line in offered.splitlines()] == [wanted.split()[-1]]
