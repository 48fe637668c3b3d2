"""Keeps the manual's samples true. A sample is an indented block in which each `$ COMMAND` is followed by its output.

A test stages the scene, and the page's own commands are run in it. WRITE_SAMPLES=1 rewrites the samples that differ.
"""

import difflib
import os
import re
import textwrap
from pathlib import Path

from doctor import BINARY
from lab import SEARCH_PATH
from reporting import ROOT

SAMPLE = re.compile(r"^    \$ (?P<command>.*)\n(?P<output>(?:\n*    (?!\$ ).*\n)*)", re.MULTILINE)
# Times, rates, shares, pids, and the line numbers of files that the reader doesn't have.
VARYING = [
    r"\b\d[\d.]*(?: (?:us|ms|s|B|[KMG]B/s|[kMG]?bit/s|images/s)\b|%)",
    r"(?i:(?<=pid)|(?<=worker)) +\d+",
    r"(?<!tutorial_job)\.(?:py|cc):\d+",
]
# The lines of stages that describe the machine that runs the test.
THIS_MACHINE = r"^  \w+ +(?:host|gpu|rdma|nccl|support) .*\n(?: {8,}.*\n)*"


def shell(host, command, programs=(), **env):
    """Starts a line of the manual, with the doctor and the folders of `programs` on the PATH."""
    own = host.lab.folder / "bin"
    if not own.exists():
        own.mkdir()
        (own / "ddpdoctor").symlink_to(BINARY)
    path = ":".join([str(own), *(str(Path(program).parent) for program in programs), SEARCH_PATH])
    return host.start("bash", "-c", f"exec 2>&1; {command}", env={"PATH": path, "OMP_NUM_THREADS": "1", **env})


def output_of(process):
    process.wait()
    return process.out.replace(str(process.host.lab.folder), "/home/me")


def on_each(hosts, programs=()):
    """Runs a command on all hosts, with N as the node's rank, and gives the first one's output."""

    def run(command):
        processes = [shell(host, command, programs, N=str(number)) for number, host in enumerate(hosts)]
        return [output_of(process) for process in processes][0]

    return run


def abridged(output, omitted):
    """With one line of dots for each run of lines that the patterns match."""
    output = re.sub(r"^Here: .*\n", "", output, flags=re.MULTILINE)  # progress, while a node is late
    for pattern in omitted:
        output = re.sub(pattern, lambda lines: re.match(" *", lines[0])[0] + "...\n", output, flags=re.MULTILINE)
    output = re.sub(r"^( *\.\.\.\n)(?: *\.\.\.\n)+", r"\1", output, flags=re.MULTILINE)
    return "".join(line.rstrip() + "\n" for line in output.strip("\n").splitlines())


def wording(text, varying):
    """Its words, since a figure's width moves the columns and the line breaks."""
    for pattern in varying:
        text = re.sub(pattern, "#", text, flags=re.MULTILINE)
    text = " ".join(text.split())
    for pattern in VARYING:
        text = re.sub(pattern, "#", text)
    return text


def follow(page, run, shows, omitted=(), varying=(), only="", attempts=1):
    """Runs each command of the page that has `only` in it, and holds its sample to the output.

    `shows` is a pattern that proves that the scene was staged, so that no other is written into the page. A scene that
    depends on timing gets several `attempts`: other work can spoil one, but a change of wording spoils them all.
    """
    file, outputs = ROOT / page, []

    def checked(sample):
        if only not in sample["command"]:
            return sample[0]
        written = re.sub(r"^    ", "", sample["output"], flags=re.MULTILINE)
        for _ in range(attempts):
            real = abridged(run(sample["command"]), omitted)
            if is_true := wording(real, varying) == wording(written, varying):
                break
        outputs.append(real)
        if is_true:
            return sample[0]
        difference = "".join(difflib.unified_diff(written.splitlines(True), real.splitlines(True), page, "real"))
        assert os.environ.get("WRITE_SAMPLES"), f"$ {sample['command']}\n{difference}\nWRITE_SAMPLES=1 rewrites it"
        return f"    $ {sample['command']}\n{textwrap.indent(real, '    ')}"

    before = file.read_text()
    after = SAMPLE.sub(checked, before)
    assert re.search(shows, "".join(outputs), re.DOTALL), "".join(outputs) or f"{page} has no sample"
    if after != before:
        file.write_text(after)
