"""Replaces this process with the program that came in the same wheel."""

import os
import signal
import sys
from importlib.metadata import distributions
from pathlib import Path


def program() -> Path:
    packages = Path(__file__).parents[1]
    wheels = distributions(name="ddpdoctor", path=[str(packages)])
    recorded = [Path(file.locate()) for wheel in wheels for file in wheel.files or [] if file.match("bin/ddpdoctor")]
    # `pip install --target` moves the program after it has recorded the place.
    for path in [packages / "bin/ddpdoctor", *recorded]:
        if path.is_file():
            return path
    print(f"ddpdoctor: the program is missing from the installation in {packages}. Install it again.", file=sys.stderr)
    sys.exit(2)


# Python ignores these, and a job that `run` launches would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execv(program(), ["ddpdoctor", *sys.argv[1:]])
