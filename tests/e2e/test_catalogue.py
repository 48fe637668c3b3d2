"""The catalogue, the manual and the tests name the same finding codes."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
CODES = set(re.findall(r'\{[a-z_]+, "([a-z-]+)",', (ROOT / "diagnosis/catalogue.cpp").read_text()))


def test_the_manual_lists_exactly_the_catalogue():
    assert set(re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/findings.md").read_text(), re.MULTILINE)) == CODES


def test_every_code_is_expected_by_some_test():
    patterns = ["*/test_*.py", "e2e/log_samples.py", "unit/*.cpp"]
    tests = "".join(path.read_text() for pattern in patterns for path in (ROOT / "tests").glob(pattern))
    assert CODES
    assert [code for code in CODES if not re.search(rf'("|error |warning ){code}\b', tests)] == []
