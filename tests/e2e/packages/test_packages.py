"""The tarball, the man page and the completions. The slow suite installs the packages on a bare system."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest
from doctor import BINARY
from installations import hide_libraries, libraries_under, unpacked_tarball
from lab import wait_for
from launchers import AS_USER, Ssh

BUILD = Path(BINARY).parent
MADE = BUILD / "packaging"
COMMANDS = ["check", "bench", "train", "smoke", "explain", "ps", "report"]


def output(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300, **options).stdout


def test_version_says_what_is_built_in():
    assert re.match(
        r"ddpdoctor [\d.]+\nGloo [\d.]+: tcp.*\nNCCL.*loaded at run time\noneDNN", output(BINARY, "--version")
    )
    assert "left out" in output(BUILD / "tests/ddpdoctor_without_nvidia", "--version")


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


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    return unpacked_tarball(tmp_path_factory.mktemp("tarball"))


@pytest.mark.unsanitized
def test_the_tarball_brings_its_libraries_and_their_licences(lab, top):
    home = top / "libexec/ddpdoctor"

    def borrowed(program):
        return {
            name
            for name, path in re.findall(r"(\w[\w+-]*)\.so\S* => (/.*) ", output("ldd", program))
            if str(top) not in path
        }

    system = {"libc", "libm", "libstdc++", "libgcc_s"}
    assert borrowed(home / "spare/ddpdoctor") == system
    assert borrowed(home / "ddpdoctor") == system | {"libibverbs", "libnl-3", "libnl-route-3"}
    licences = " ".join(os.listdir(top / "share/doc/ddpdoctor/licences"))
    for name in ("gloo", "dnnl", "re2", "fmt", "ssl", "gomp", "ibverbs", "libnl", "hiredis", "zlib", "asio", "cli11"):
        assert name in licences

    needs = output("objdump", "-p", home / "ddpdoctor", *(home / "spare").glob("lib*"))
    newest = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", needs))
    assert f"glibc 2.{newest} " in (top / "share/doc/ddpdoctor/docs/install.md").read_text()

    (lab.folder / "link").symlink_to(top / "bin/ddpdoctor")
    process = lab.host("laptop").start(lab.folder / "link", "check")
    assert process.wait() == 0, process.err


@pytest.mark.unsanitized
@pytest.mark.parametrize("starter_has_verbs", [False, True])
def test_each_host_of_a_shared_tarball_chooses_its_own_libibverbs(lab, top, starter_has_verbs):
    hosts = lab.cluster(2)
    ssh = Ssh(lab, hosts).serve(*hosts)
    for host in [hosts[1]] if starter_has_verbs else [hosts[1], ssh.login]:
        hide_libraries(host, "libibverbs")
    starter = ssh.login.start(*AS_USER, top / "bin/ddpdoctor", "check", "--hosts", "gpu1,gpu2", "--idle", 2)
    assert ["libibverbs" in libraries_under(host, top) for host in hosts] == [False, True]
    assert starter.wait() == 0, starter.out


@pytest.mark.unsanitized
def test_a_tarball_that_cannot_start_says_why_and_blames_no_node(lab, top):
    host = lab.host("laptop")
    hide_libraries(host, "libstdc")
    process = host.start(top / "bin/ddpdoctor", "check")
    assert (process.wait(), process.out) == (126, "")
    assert "libstdc++ of GCC 12" in process.err.splitlines()[-1]
