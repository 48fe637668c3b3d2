from pathlib import Path

from doctor import BINARY
from reporting import ROOT


def test_the_manuals_page_is_the_one_that_the_catalogue_gives():
    written = (Path(BINARY).parent / "packaging/findings.md").read_text()
    assert (ROOT / "docs/findings.md").read_text() == written, "run: cmake --build build --target findings_page"
