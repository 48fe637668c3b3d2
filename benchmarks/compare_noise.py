"""How often `ddpdoctor report --compare` finds a regression between like runs, and between those and slowed ones."""

import argparse
import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import faults
from lab import Host, Lab

ALARM = ("regression", "error")


@dataclass
class Case:
    hosts: int
    command: str
    rate: str | None  # of every link
    slowed_rate: str  # of the last host's link


CASES = {
    "`bench`, 400 Mbit/s": Case(4, "bench -e 4M", "400mbit", "200mbit"),
    "`bench`, unshaped": Case(4, "bench -e 4M", None, "400mbit"),
    "`smoke`, 400 Mbit/s": Case(4, "smoke", "400mbit", "200mbit"),
    "`smoke`, unshaped": Case(4, "smoke", None, "400mbit"),
    "`train`, unshaped": Case(2, "train", None, "20mbit"),
}


def save_run(doctor: Path, hosts: list[Host], command: str) -> Path:
    report = hosts[0].lab.new_file("json")
    line = [doctor, *command.split(), "--master", hosts[0].address, "--nnodes", len(hosts)]
    for each in [hosts[0].start(*line, "--json", report), *(host.start(*line) for host in hosts[1:])]:
        each.wait()
    return report


def regressions(doctor: Path, pairs: Iterable[tuple[Path, ...]], verbose: bool) -> str:
    alarms = []
    for old, new in pairs:
        line = [str(doctor), "report", "--compare", str(old), str(new), "--json", "-"]
        findings = json.loads(subprocess.run(line, capture_output=True, check=False, timeout=60).stdout)["findings"]
        alarms.append([each["evidence"] for each in findings if (each["code"], each["severity"]) == ALARM])
        if verbose and alarms[-1]:
            print(old.name, new.name, alarms[-1])
    return f"{sum(map(bool, alarms))} of {len(alarms)}"


def measure(doctor: Path, case: Case, runs: int, verbose: bool) -> str:
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        hosts = lab.cluster(case.hosts)
        if case.rate:
            faults.shape_all(hosts, case.rate)
        alike = [save_run(doctor, hosts, case.command) for _ in range(runs)]
        faults.shape_all(hosts[-1:], case.slowed_rate)
        slowed = [save_run(doctor, hosts, case.command) for _ in range(2)]
        false_alarms = regressions(doctor, itertools.permutations(alike, 2), verbose)
        return f"{false_alarms} | {regressions(doctor, itertools.product(alike, slowed), False)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doctor", type=Path)
    parser.add_argument("python", help="not used")
    parser.add_argument("--runs", type=int, default=12)
    parser.add_argument("--only", default="", help="a part of the cases' names")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each false alarm")
    options = parser.parse_args()
    print("| Case | False alarms | Slowdowns found |\n|---|---|---|")
    for name, case in CASES.items():
        if options.only in name:
            print(f"| {name} | {measure(options.doctor.resolve(), case, options.runs, options.verbose)} |", flush=True)


if __name__ == "__main__":
    main()
