"""Every saved report, in every format but JSON, which may gain keys."""

import os

import pytest
from reporting import FORMATS, SAVED, run

FLAGS = {"txt": ["--verbose"], **{form: [f"--{form}", "-"] for form in FORMATS[1:]}}


@pytest.mark.parametrize("file", sorted(SAVED.glob("schema-*/*.json")), ids=lambda file: file.stem)
def test_a_saved_report_is_shown_as_before(file):
    for ending, flags in FLAGS.items():
        golden = SAVED / "golden" / f"{file.stem}.{ending}"
        shown = run(file, *flags).stdout.decode()
        if os.environ.get("WRITE_GOLDEN"):
            golden.write_text(shown)
        assert shown and shown == golden.read_text(), golden.name
