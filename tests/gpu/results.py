"""The kit's two files. Each is replaced whole, so whenever the kit is cut off, both say what was done until then."""

import gzip
import tarfile
import textwrap
import time
from collections import Counter
from dataclasses import dataclass, field

MOST_ARCHIVED = 15 << 20
LONGEST_LOG = 4 << 20
LONGEST_REASON = 6000


def clipped(content, limit):
    """Its start and its end, which is where causes are."""
    if len(content) <= limit:
        return content
    return content[: limit // 2] + b"\n[%d bytes left out]\n" % (len(content) - limit) + content[-limit // 2 :]


def packed(name, content):
    """A tar entry as a gzip member of its own. Joined, they are a .tar.gz whose size is known beforehand."""
    entry = tarfile.TarInfo(name)
    entry.size, entry.mtime = len(content), int(time.time())
    return gzip.compress(entry.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE), 6)


@dataclass
class Outcome:
    status: str = "not run"
    seconds: float = 0
    reason: str = "the kit was stopped before it"
    figures: list = field(default_factory=list)

    def text(self, name):
        head = f"{self.status:8} {name}" + (f" ({self.seconds:.1f} s)" if self.seconds else "")
        return "\n".join([head, *(textwrap.indent(each, " " * 11) for each in [*self.figures, self.reason] if each)])


class Results:
    def __init__(self, folder):
        self.folder = folder
        self.outcomes = {}
        self.machine, self.obstacle = [], ""
        self.archive, self.left_out = b"", []
        folder.mkdir(parents=True, exist_ok=True)
        self.write()

    def plan(self, names):
        self.outcomes.update({name: Outcome() for name in names})
        self.write()

    def describe(self, machine, obstacle):
        self.machine, self.obstacle = machine, obstacle
        print(*machine, "", sep="\n")

    def begin(self, name, figures):
        """The test adds to `figures` as it goes."""
        self.outcomes[name] = Outcome(reason="the kit was stopped during it", figures=figures)
        self.write()

    def end(self, name, status, seconds, reason=""):
        outcome = self.outcomes.setdefault(name, Outcome())
        outcome.status, outcome.seconds = status, seconds
        outcome.reason = clipped(reason.encode(errors="replace"), LONGEST_REASON).decode(errors="replace")
        if not self.obstacle:
            print(outcome.text(name))
        self.write()

    def keep(self, name, folder):
        for file in sorted(folder.iterdir(), key=lambda file: (file.suffix != ".json", file.name)):
            is_report, content = file.suffix == ".json", file.read_bytes()
            entry = packed(f"records/{name}/{file.name}", content if is_report else clipped(content, LONGEST_LOG))
            # Logs leave room for the reports of later tests.
            if len(self.archive) + len(entry) > MOST_ARCHIVED - (0 if is_report else 3 << 20):
                self.left_out.append(f"{name}/{file.name}")
            else:
                self.archive += entry
        self.write()

    def verdict(self):
        """The exit code, and the last line."""
        counts = Counter(outcome.status for outcome in self.outcomes.values())
        tally = f"{counts['passed']} passed, {counts['FAILED']} failed, {counts['not run']} not run"
        if counts["FAILED"]:
            return 1, f"fail: {tally}"
        if counts["not run"] or not counts["passed"]:
            return 3, f"incomplete: {tally}" + (f"; {self.obstacle}" if self.obstacle else "")
        return 0, f"pass: {tally}"

    def write(self):
        lines = [*self.machine, "", *(outcome.text(name) for name, outcome in self.outcomes.items()), ""]
        if self.left_out:
            lines += [f"The archive had no room for {len(self.left_out)} files, from {self.left_out[0]} on.", ""]
        summary = "\n".join([*lines, self.verdict()[1], ""]).encode(errors="replace")
        archive = self.archive + packed("records/summary.txt", summary) + gzip.compress(bytes(2 * tarfile.BLOCKSIZE))
        for name, content in (("records.tar.gz", archive), ("summary.txt", summary)):
            draft = self.folder / f".{name}"
            draft.write_bytes(content)
            draft.replace(self.folder / name)

    def conclude(self):
        code, line = self.verdict()
        print(f"\nThe results are in {self.folder}: summary.txt and records.tar.gz.\n{line}")
        return code
