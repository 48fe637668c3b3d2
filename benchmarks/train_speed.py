"""How long the default `ddpdoctor train` takes, and how fast it trains ResNet-20 beside plain PyTorch."""

import argparse
import json
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from lab import Lab

DATA = "/usr/share/datasets/fashion-mnist"
HERE = Path(__file__).resolve().parent


@dataclass
class Run:
    images_per_second: float
    megabytes: float
    seconds: float
    accuracy: float | None


def run_once(command: list[str], is_doctor: bool) -> Run:
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        hosts = lab.cluster(2)
        group = {"WORLD_SIZE": "2", "MASTER_ADDR": hosts[0].address, "MASTER_PORT": "29500"}
        variables = {**group, "PYTHONPATH": str(HERE.parent / "tests/e2e")}
        start = time.monotonic()
        processes = [
            host.start("time", "-f", "%M", *command, env={**variables, "RANK": str(rank)})
            for rank, host in enumerate(hosts)
        ]
        for process in processes:
            if process.wait(1800) not in (0, 3):
                raise RuntimeError(process.err)
        out = json.loads(processes[0].out)
        rate, accuracy = (out["train"]["images_per_second"], out["train"]["accuracy"]) if is_doctor else (out, None)
        kibibytes = max(int(process.err.split()[-1]) for process in processes)
        return Run(rate, kibibytes * 1024 / 1e6, time.monotonic() - start, accuracy)


def default_runs(doctor: str) -> None:
    cases = {"2 ranks, seeds 0 to 19": [["--seed", str(seed)] for seed in range(20)]}
    cases |= {f"--nproc-per-node {ranks}": [["--standalone", "--nproc-per-node", str(ranks)]] for ranks in (1, 3, 8)}
    print("| Run | Passed | Median s | Slowest s | Lowest accuracy |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        (host,) = lab.cluster(1)
        for name, flag_lists in cases.items():
            times, reports = [], []
            for flags in flag_lists:
                start = time.monotonic()
                process = host.start(doctor, "train", "--json", "-", *flags)
                process.wait()
                times.append(time.monotonic() - start)
                reports.append(json.loads(process.out))
            passed = sum(report["verdict"] == "pass" for report in reports)
            accuracy = min(report["train"]["accuracy"] for report in reports)
            cells = [name, f"{passed} of {len(reports)}", f"{statistics.median(times):.1f}", f"{max(times):.1f}"]
            print(f"| {' | '.join(cells)} | {accuracy:.1%} |")


def beside_pytorch(doctor: str, python: str, steps: int, repeats: int) -> None:
    """Fashion-MNIST on two hosts, with 64 images and one thread a rank."""
    flags = f"--model resnet20 --data {DATA} --batch-size 64 --threads 1 --steps {steps} --json -"
    commands = {
        "ddpdoctor": [doctor, "train", "--engine", "native", *flags.split()],
        "PyTorch": [python, "-B", str(HERE / "torch_train.py"), DATA, str(steps)],
    }
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            runs[name].append(run_once(command, name == "ddpdoctor"))

    print("| | Images/s, each run | Median | Peak MB of a rank | Median s, start to exit |\n|---|---|---|---|---|")
    for name, own in runs.items():
        rates = [run.images_per_second for run in own]
        cells = [name, ", ".join(f"{rate:.0f}" for rate in rates), f"{statistics.median(rates):.0f}"]
        cells += [f"{max(run.megabytes for run in own):.0f}", f"{statistics.median(run.seconds for run in own):.0f}"]
        print(f"| {' | '.join(cells)} |")
    pairs = list(zip(*runs.values(), strict=True))
    speeds = [ours.images_per_second / theirs.images_per_second for ours, theirs in pairs]
    memory = max(ours.megabytes / theirs.megabytes for ours, theirs in pairs)
    print(
        f"| Ratio | {', '.join(f'{each:.2f}' for each in speeds)} | {statistics.median(speeds):.2f} | {memory:.2f} | |"
    )
    print("\nThe doctor's accuracy:", *(f"{run.accuracy:.1%}" for run in runs["ddpdoctor"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doctor", type=Path)
    parser.add_argument("python")
    parser.add_argument("--only", choices=["default", "pytorch"])
    parser.add_argument("--steps", type=int, default=468, help="468 is one epoch")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    if given.only != "pytorch":
        default_runs(str(given.doctor.resolve()))
    if given.only != "default":
        beside_pytorch(str(given.doctor.resolve()), given.python, given.steps, given.runs)


if __name__ == "__main__":
    main()
