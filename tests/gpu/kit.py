"""Runs the kit's parts under pytest, each within its budget, and keeps the results up to date after every test."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest
from machine import Machine, NotRunnable
from results import Results
from rig import Rig

HERE = Path(__file__).resolve().parent
PARTS = ["devices", "health", "collectives", "training", "recovery", "nodes", "jobs"]  # the most telling first
USUAL_DEADLINE = 90
FOR_CLEANING_UP = 20


def failure_text(error):
    """The test's own lines, and what went wrong."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).parent == HERE]
    lines = [f"{Path(frame.filename).name}:{frame.lineno}: {frame.line}" for frame in frames]
    return "\n".join([*lines, f"{type(error).__name__}: {error}"])


class Kit:
    """The pytest plugin."""

    def __init__(self, options, scratch, results):
        self.options, self.scratch, self.results = options, scratch, results
        self.part, self.part_start = options.parts[0], time.monotonic()
        self.machine = Machine(scratch)
        self.obstacle = ""

    def time_left(self):
        budget = self.options.budget
        return self.part_start + budget - min(FOR_CLEANING_UP, budget / 10) - time.monotonic()

    @staticmethod
    def name_of(item):
        return f"{item.module.__name__.removeprefix('test_')}/{item.name.removeprefix('test_')}"

    def open_rig(self, name, seconds):
        return Rig(self.machine, self.scratch / "records" / name, min(seconds, self.time_left()))

    def close_rig(self, name, rig):
        rig.close()
        self.results.keep(name, rig.folder)

    def pytest_report_teststatus(self):
        return "", "", ""  # the results print their own lines

    @pytest.hookimpl(tryfirst=True)  # pytest's own can take longer than the alarm
    def pytest_keyboard_interrupt(self):
        signal.alarm(0)

    def pytest_collectreport(self, report):
        if report.failed:
            self.results.end(report.nodeid, "FAILED", 0, report.longreprtext)

    def pytest_collection_finish(self, session):
        self.results.plan(self.name_of(item) for item in session.items)
        rig = self.open_rig("machine", 180)  # a first import of PyTorch can be slow
        try:
            self.machine.inspect(rig)
        except (NotRunnable, TimeoutError) as error:
            self.obstacle = str(error)
        finally:
            self.results.describe(self.machine.lines, self.obstacle)
            self.close_rig("machine", rig)

    @pytest.fixture(name="machine")
    def machine_fixture(self):
        return self.machine

    @pytest.fixture
    def rig(self, request):
        name = self.name_of(request.node)
        if (part := name.split("/")[0]) != self.part:
            self.part, self.part_start = part, time.monotonic()
        if self.obstacle:
            pytest.skip(self.obstacle)
        if self.time_left() < 5:
            pytest.skip("its part ran out of time")
        marker = request.node.get_closest_marker("deadline")
        rig = self.open_rig(name, self.options.deadline or (marker.args[0] if marker else USUAL_DEADLINE))
        self.results.begin(name, rig.figures)
        yield rig
        self.close_rig(name, rig)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = (yield).get_result()
        if report.skipped:
            self.results.end(self.name_of(item), "not run", 0, call.excinfo.value.msg)
        elif report.failed:
            self.results.end(self.name_of(item), "FAILED", call.duration, failure_text(call.excinfo.value))
        elif call.when == "call":
            self.results.end(self.name_of(item), "passed", call.duration)


def read_options():
    parser = argparse.ArgumentParser("run", description="Tests ddpdoctor on this machine's GPUs.")
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="gets summary.txt and records.tar.gz")
    parser.add_argument("parts", metavar="PART", nargs="*", help=f"some of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--budget", metavar="SECONDS", type=int, default=480, help="for each part (480)")
    parser.add_argument("--deadline", metavar="SECONDS", type=int, help="for each test, in place of its own")
    parser.add_argument("-k", metavar="EXPRESSION", default="", help="only the tests that match, as in pytest")
    options = parser.parse_intermixed_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"there is no part named {unknown[0]}; there are {', '.join(PARTS)}")
    if options.budget < 1 or (options.deadline is not None and options.deadline < 1):
        parser.error("a budget or a deadline must be at least 1 second")
    options.parts = list(dict.fromkeys(options.parts)) or PARTS
    return options


def interrupt(*_):
    """Python drops an exception in a fork's hook or a finaliser, so it is raised again until pytest has it."""
    signal.alarm(1)
    raise KeyboardInterrupt


def main():
    options = read_options()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
        signal.signal(number, interrupt)
    os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS="")
    with tempfile.TemporaryDirectory(prefix="gpu-kit-") as scratch:
        try:
            results = Results(options.folder)
            unpack = ["tar", "xzf", HERE.parent / "ddpdoctor.tar.gz", "-C", scratch, "--strip-components=1"]
            subprocess.run([*unpack, "--no-same-owner"], check=True, timeout=120)
        except (OSError, subprocess.SubprocessError) as error:
            print(f"run: {error}", file=sys.stderr)
            return 2
        words = ["-c", HERE / "pytest.ini", "--confcutdir", HERE, "-k", options.k]
        words += [HERE / f"test_{part}.py" for part in options.parts]
        pytest.main([str(word) for word in words], [Kit(options, Path(scratch), results)])
    return results.conclude()


if __name__ == "__main__":
    sys.exit(main())
