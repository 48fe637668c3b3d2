"""How often `ddpdoctor smoke` names the right nodes or racks among six hosts, and how often it alarms in vain."""

import argparse
import itertools
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import faults
import lab

RATE = 200  # Mbit/s
Plant = Callable[[list[lab.Host], int], set[str]]


def slow_nodes(count: int, share: float, directions: str) -> Plant:
    def plant(hosts: list[lab.Host], run: int) -> set[str]:
        faults.shape_all(hosts, f"{RATE}mbit")
        victims = [hosts[(run + n) % len(hosts)] for n in range(count)]
        for host in victims:
            if "out" in directions:
                host.shape("eth0", f"{share * RATE:.0f}mbit")
            if "in" in directions:
                faults.slow_inbound(host, f"{share * RATE:.0f}mbit")
        return {host.name for host in victims}

    return plant


def racks(uplink: float) -> Plant:
    def plant(hosts: list[lab.Host], run: int) -> set[str]:
        faults.shape_all(hosts, f"{RATE}mbit")
        moved, groups = [
            ([3, 4, 5], {"gpu[1-3]", "gpu[4-6]"}),
            ([1, 3, 5], {"gpu[1,3,5]", "gpu[2,4,6]"}),
            ([2, 3, 5], {"gpu[1-2,5]", "gpu[3-4,6]"}),
        ][run % 3]
        faults.move_to_another_rack([hosts[n] for n in moved], f"{uplink * RATE:.0f}mbit")
        return groups

    return plant


def sound(is_shaped: bool, is_loaded: bool, has_pair: bool) -> Plant:
    def plant(hosts: list[lab.Host], run: int) -> set[str]:
        if is_shaped:
            faults.shape_all(hosts, f"{RATE}mbit")
        if has_pair:
            faults.share_a_hypervisor(hosts[run % 6], hosts[(run + 1) % 6], f"{4 * RATE}mbit" if is_shaped else None)
        if is_loaded:
            faults.keep_cpus_busy(hosts[run % 6])
        return set()

    return plant


FAULTS = {
    **{
        f"One node {verb} at {share:.0%}": slow_nodes(1, share, direction)
        for share in (0.55, 0.7, 0.85)
        for verb, direction in (("sends", "out"), ("receives", "in"))
    },
    "Four of six at a quarter, both ways": slow_nodes(4, 0.25, "in out"),
    "Two racks, with an uplink of a quarter": racks(0.25),
    "Two racks, oversubscribed 3:1": racks(1),
}


def smoke(doctor: str, stages: str, plant: Plant, run: int) -> tuple[Any, set[str], float]:
    """The report, what it should name, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder, lab.Lab(Path(folder)) as built:
        hosts = built.cluster(6)
        expected = plant(hosts, run)
        saved = built.new_file("json")
        line = [doctor, "smoke", "--master", hosts[0].address, "--nnodes", "6", "--only", stages]
        start = time.monotonic()
        for process in [host.start(*line, *(["--json", saved] if host is hosts[0] else [])) for host in hosts]:
            process.wait(120)
        return json.loads(saved.read_text()), expected, time.monotonic() - start


def alarms_in(report: Any) -> list[Any]:
    return [each for each in report["findings"] if each["severity"] != "info"]


def try_faults(doctor: str, runs: int, only: str) -> None:
    print("| Fault | Named exactly | A wrong node or group | Slowest run, s |\n|---|---|---|---|")
    for name, plant in FAULTS.items():
        if only not in name:
            continue
        results = []
        # Shaped links leave the cores nearly idle.
        with ThreadPoolExecutor(4) as pool:
            done = list(pool.map(partial(smoke, doctor, "links", plant), range(runs)))
        for report, expected, seconds in done:
            named = {node for each in alarms_in(report) for node in each["nodes"]}
            named |= {group for each in report["smoke"]["uplinks"] for group in each["groups"]}
            results.append((named == expected, bool(named - expected), seconds))
            if named != expected:
                print(f"<!-- {report['summary']} -->")
        right, wrong, times = zip(*results, strict=True)
        print(f"| {name} | {sum(right)} of {runs} | {sum(wrong)} | {max(times):.0f} |", flush=True)


def try_sound(doctor: str, runs: int, only: str) -> None:
    print("| Sound cluster | Runs | With an error | With a warning | Incomplete | Slowest run, s |")
    print("|---|---|---|---|---|---|")
    for is_shaped, is_loaded, has_pair in itertools.product((True, False), (False, True), (False, True)):
        name = ", ".join(
            ["Shaped" if is_shaped else "Unshaped", "loaded" if is_loaded else "idle"] + ["a fast pair"] * has_pair
        )
        if only not in name:
            continue
        results = []
        for run in range(runs):
            report, _, seconds = smoke(doctor, "links,compute", sound(is_shaped, is_loaded, has_pair), run)
            severities = {each["severity"] for each in alarms_in(report)}
            results.append(("error" in severities, "warning" in severities, report["verdict"] == "incomplete", seconds))
            if report["verdict"] != "pass":
                print(f"<!-- {report['summary']} -->")
        errors, warnings, incomplete, times = zip(*results, strict=True)
        print(
            f"| {name} | {runs} | {sum(errors)} | {sum(warnings)} | {sum(incomplete)} | {max(times):.0f} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doctor", type=Path)
    parser.add_argument("python", help="not used")
    parser.add_argument("--faulty", type=int, default=10, help="runs of each fault")
    parser.add_argument("--sound", type=int, default=13, help="runs of each sound cluster")
    parser.add_argument("--only", default="", help="part of a row's name")
    options = parser.parse_args()
    for attempt, runs in ((try_faults, options.faulty), (try_sound, options.sound)):
        if runs > 0:
            attempt(str(options.doctor.resolve()), runs, options.only)


if __name__ == "__main__":
    main()
