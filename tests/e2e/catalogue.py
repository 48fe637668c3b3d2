"""The finding codes. Run as a program after the whole suite, it fails unless the real binary gave each of them."""

import os
import re
import sys
from pathlib import Path

CODES = set(
    re.findall(
        r'^FINDING\(\w+, "([a-z-]+)"', (Path(__file__).parents[2] / "diagnosis/catalogue.inc").read_text(), re.MULTILINE
    )
)
SEEN = os.environ.get("FINDINGS_SEEN")


def note_findings(report):
    if SEEN:
        with open(SEEN, "a") as file:
            file.write("".join(f"{each['code']}\n" for each in report["findings"]))


if __name__ == "__main__":
    unseen = CODES - set(Path(SEEN).read_text().split())
    sys.exit(f"No end-to-end test provoked these findings: {', '.join(sorted(unseen))}" if unseen or not CODES else 0)
