"""Follows docs/tutorial.md, command by command, on one host. See samples.py."""

import os
import re
import shutil
import signal

import pytest
from doctor import assert_nothing_left
from lab import wait_for
from reporting import ROOT
from samples import THIS_MACHINE, follow, output_of, shell

OMITTED = [
    THIS_MACHINE,
    r"\A(?:.*\n)*?Traceback (?:.*\n)*?(?=RuntimeError: .* Unable to find address)",
    r"(?<=Unable to find address for: eth9\n)(?:.*\n)+",
    r"^  Stack of .*\n(?:    .*\n)*",
    r"^.* containers .*\n",  # the ranks of other tests
    r"(?<=step 20\n)(?:.*\n)+(?=ddpdoctor: .*\n\n(?:.+\n)+\Z)",  # all before the last words of `run`
]
VARYING = [r"(?<=port )\d+", r"(?<=laptop)(?::| +)\d+", r"Python \d.*", r"(?<=crash.log:)\d+", r"\d+ lines"]
SHOWS = r"step 60.*\[interface-not-found\].*step 60.*\[collective-mismatch\].*\[index-out-of-range\].*step 60"


@pytest.mark.slow
@pytest.mark.quiet
@pytest.mark.unsanitized
def test_the_tutorial_goes_as_it_says(lab, torch_python, py_spy):
    laptop = lab.host("laptop")
    laptop.plug("eth0", "lan", "10.7.0.1/24")
    laptop.resolve({"laptop": "127.0.1.1"})
    shutil.copy(ROOT / "examples/tutorial_job.py", lab.folder)
    hanging = []

    def run(command):
        process = shell(laptop, command, [torch_python, os.environ["PY_SPY"]])
        if command.startswith("torchrun") and "--bug barrier" in command:
            wait_for(lambda: "step 20\n" in process.out)
            hanging.append(process)
            return process.out
        output = output_of(process)
        if hanging:  # the reader has looked from a second terminal, and now presses Ctrl-C in the first
            os.killpg(hanging[0].pid, signal.SIGINT)
            hanging.pop().wait()
        return re.sub(r"\S+/gloo/transport/", ".../gloo/transport/", output)

    follow("docs/tutorial.md", run, SHOWS, OMITTED, VARYING)
    assert_nothing_left([laptop])
