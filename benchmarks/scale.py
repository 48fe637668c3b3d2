"""`ddpdoctor check` on many namespace nodes, with the usual limit on open files and one planted fault."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import faults
from lab import Host, Lab

OPEN_FILES = 1024

CASES: dict[str, Callable[[Host], object]] = {
    "sound": lambda host: None,
    "IPv6 on one node": faults.advertise_ipv6,
    "data ports dropped on one node": faults.block_ephemeral_ports,
}


def run_once(doctor: Path, nodes: int, fault: Callable[[Host], object]) -> str:
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        hosts = lab.cluster(nodes)
        culprit = hosts[nodes * 3 // 5]
        fault(culprit)
        report = lab.new_file("json")
        limited = ["prlimit", f"--nofile={OPEN_FILES}", "time", "-f", "%M"]
        command = [*limited, doctor, "check", "--master", hosts[0].address, "--nnodes", nodes]
        start = time.monotonic()
        doctors = [hosts[0].start(*command, "--json", report), *(host.start(*command) for host in hosts[1:])]
        codes = {each.wait(600) for each in doctors}
        seconds = time.monotonic() - start
        peak = int(doctors[0].err.split()[-1]) * 1024 / 1e6
        findings = json.loads(report.read_text())["findings"]
        named = "; ".join(f"{each['code']} on {','.join(each['nodes'])}" for each in findings)
        lines = len(doctors[0].out.splitlines())
        return f"{seconds:.1f} | {peak:.0f} | {lines} | exit {sorted(codes)} {named} (planted: {culprit.name})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doctor", type=Path)
    parser.add_argument("python", help="not used")
    parser.add_argument("--nodes", type=int, default=128)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print("| Case | Seconds | Coordinator's peak MB | Lines | Result |\n|---|---|---|---|---|")
    for name, fault in CASES.items():
        for _ in range(options.runs):
            print(f"| {name} | {run_once(options.doctor.resolve(), options.nodes, fault)} |", flush=True)


if __name__ == "__main__":
    main()
