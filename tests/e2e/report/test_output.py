"""The command line, the terminal, and the files that are written."""

import json
import os
import pty
import shlex
import subprocess

import pytest
from doctor import BINARY, Doctor, Job, agreed
from faults import advertise_ipv6
from lab import wait_for


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "no command"),
        ("chekc", "did you mean check"),
        ("check --mastr gpu1", "did you mean --master"),
        ("check --master", "needs a value"),
        ("check --master gpu1:70000", "not a port number"),
        ("check --master 'gpu1 '", '"gpu1 "'),
        ("check --master gpu1 --nnodes 0", "--nnodes"),
        ("check --master gpu1 --nnodes 99999", "at most 4096"),
        ("check --nproc-per-node many", "--nproc-per-node"),
        ("check --timeout -1", "expected seconds"),
        ("check --rank 0 --nnodes 2", "different ways of launching"),
        ("check --json no/such/folder/report.json", "can't write"),
    ],
)
def test_bad_command_line_gets_one_line_and_exit_code_2(lab, arguments, words):
    process = lab.host("laptop").start(BINARY, *shlex.split(arguments))
    assert process.wait() == 2
    assert process.out == ""
    (line,) = process.err.splitlines()
    assert words in line


def test_help_shows_examples():
    text = subprocess.run([BINARY, "check", "--help"], capture_output=True, text=True, check=True).stdout
    assert "ddpdoctor check --master node1 --nnodes 4" in text


def test_json_on_standard_output_is_alone_there_and_holds_only_listed_variables(lab):
    process = lab.host("laptop").start(BINARY, "check", "--json", "-", env={"WANDB_API_KEY": "hunter2"})
    assert process.wait() == 0
    report = json.loads(process.out)
    assert (report["schema"], report["command"]) == (1, "check")
    assert "hunter2" not in process.out
    assert "pass:" in process.err


@pytest.mark.parametrize(
    ("terminal", "line", "coloured"),
    [(True, "{}", True), (True, "NO_COLOR=1 {}", False), (True, "{} --no-color", False), (False, "{}", False)],
)
def test_colour(lab, terminal, line, coloured):
    command = line.format(f"{BINARY} check")
    process = lab.host("laptop").start(
        *(["script", "-qec", command, "/dev/null"] if terminal else ["sh", "-c", command])
    )
    assert process.wait() == 0
    assert ("\x1b[" in process.out) == coloured


def test_enter_ends_the_wait(lab):
    hosts = lab.cluster(2)
    keyboard, terminal = pty.openpty()
    flags = ["--master", "gpu1"]
    doctors = [
        Doctor(hosts[0], *flags, timeout=3600),
        Doctor(hosts[1], *flags, timeout=3600, prefix=["setsid", "--ctty", "--wait"], stdin=terminal),
    ]
    wait_for(lambda: "Here: gpu[1-2]" in doctors[1].process.err)
    os.write(keyboard, b"\n")
    agreed(doctors).assert_passed()
    os.close(keyboard)
    os.close(terminal)


def sourced(host, script):
    return host.sh(f'cd {host.lab.folder}; . {script}; printf %s "${{GLOO_SOCKET_IFNAME-unset}}"')


def test_emitted_script_changes_only_the_node_at_fault(lab):
    hosts = lab.cluster(3)
    advertise_ipv6(hosts[1])
    script = lab.folder / "fix.sh"
    Job(hosts).check("--emit-env", script)
    assert [sourced(host, script) for host in hosts] == ["unset", "eth0", "unset"]


def test_a_peers_names_stay_text_in_the_terminal_and_the_script(lab):
    first, second = lab.cluster(1)[0], lab.host("x'$(touch hit)`touch hit`\x1b[31m")
    second.plug("eth0", "lan")
    interface = "$(>hit)'"
    second.sh(f"""
        ip address add 10.7.0.2/24 dev eth0
        ip link set eth0 down name {shlex.quote(interface)}
        ip link set {shlex.quote(interface)} up""")
    script = lab.folder / "fix.sh"
    report = Job([first, second]).change(second, GLOO_SOCKET_IFNAME="\x1b[2Jeth9").check("--emit-env", script)
    report.blames("interface-not-found", second.name)
    assert "\x1b" not in report.text + script.read_text()
    assert [sourced(host, script) for host in (first, second)] == ["unset", interface]
    assert not (lab.folder / "hit").exists()
