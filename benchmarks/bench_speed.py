"""What `ddpdoctor bench` itself costs: beside bare Gloo, PyTorch, iperf3 and memcpy, and in memory."""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import Host, Lab, Process, wait_for

MIB = 1 << 20
CASES = {"8 B": (8, 1000), "1 MiB": (MIB, 200), "64 MiB": (64 * MIB, 10)}  # bytes and iterations


@dataclass
class Tools:
    doctor: Path
    python: str
    pairs: int

    def built(self, name: str) -> Path:
        return self.doctor.parent / "benchmarks" / name


@contextmanager
def cluster(size: int, rate: str = "") -> Iterator[list[Host]]:
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        hosts = lab.cluster(size)
        for host in hosts if rate else []:
            host.shape("eth0", rate)
        yield hosts


def finished(processes: list[Process]) -> list[Process]:
    for process in processes:
        if process.wait() != 0:
            raise RuntimeError(process.err)
    return processes


def on_each(hosts: list[Host], *command: object) -> list[Process]:
    group = {"WORLD_SIZE": str(len(hosts)), "MASTER_ADDR": hosts[0].address, "MASTER_PORT": "29500"}
    return finished([host.start(*command, env={"RANK": str(rank), **group}) for rank, host in enumerate(hosts)])


def bench(tools: Tools, hosts: list[Host], *flags: object) -> Any:
    return json.loads(on_each(hosts, tools.doctor, "bench", "--json", "-", *flags)[0].out)["bench"]


def doctor_time(tools: Tools, hosts: list[Host], size: int, iterations: int) -> float:
    return float(bench(tools, hosts, "-b", size, "-e", size, "-n", iterations)["rows"][0]["in_place"]["time_us"])


def bare_time(tools: Tools, hosts: list[Host], size: int, iterations: int) -> float:
    store = tempfile.mkdtemp(dir=hosts[0].lab.folder)
    program = tools.built("bare_gloo")
    ranks = [host.start(program, host.address, store, i, len(hosts), size, iterations) for i, host in enumerate(hosts)]
    return statistics.mean(float(rank.out) for rank in finished(ranks))


def overhead(tools: Tools) -> None:
    script = Path(__file__).resolve().with_name("torch_allreduce.py")
    times: dict[str, list[tuple[float, float, float]]] = {name: [] for name in CASES}
    with cluster(2) as hosts:
        for turn in range(tools.pairs):
            torch = on_each(hosts, tools.python, script, *(f"{size}:{count}" for size, count in CASES.values()))[0]
            for (name, case), torch_time in zip(CASES.items(), torch.out.split(), strict=True):
                order = [doctor_time, bare_time] if turn % 2 else [bare_time, doctor_time]
                pair = {measure: measure(tools, hosts, *case) for measure in order}
                times[name].append((pair[doctor_time], pair[bare_time], float(torch_time)))
    print("| Size | ddpdoctor us | Bare Gloo us | PyTorch us | ddpdoctor / Gloo | ddpdoctor / PyTorch |")
    print("|---|---|---|---|---|---|")
    for name, runs in times.items():
        medians = [f"{statistics.median(run[i] for run in runs):.0f}" for i in range(3)]
        ratios = [f"{statistics.median(run[0] / run[i] for run in runs):.2f}" for i in (1, 2)]
        print(f"| {name} | {' | '.join(medians + ratios)} |")


def shaped(tools: Tools) -> None:
    print("| Ranks | Test | Mbit/s, out of place | In place | Lower / iperf3 | Expected by the verdict |")
    print("|---|---|---|---|---|---|")
    for size in (2, 4):
        with cluster(size, "1gbit") as hosts:
            hosts[1].start("iperf3", "--server", "--one-off")
            wait_for(lambda: hosts[1].sh("ss -Hltn"))
            (client,) = finished([hosts[0].start("iperf3", "--json", "--time", 5, "--client", hosts[1].address)])
            iperf = json.loads(client.out)["end"]["sum_received"]["bits_per_second"] / 1e6
            result = bench(tools, hosts, "allreduce", "broadcast", "-b", "64M", "-n", 5)
        pair = result["point_to_point"] * 8000
        print(f"| {size} | iperf3 | {iperf:.0f} | | | |")
        print(f"| {size} | point-to-point | {pair:.0f} | | {pair / iperf:.1%} | |")
        for row, series in zip(result["rows"], result["series"], strict=True):
            rates = [row[half]["busbw"] * 8000 for half in ("out_of_place", "in_place")]
            print(
                f"| {size} | {row['collective']} | {rates[0]:.0f} | {rates[1]:.0f} | {min(rates) / iperf:.1%} "
                f"| {series['expected_busbw'] * 8000:.0f} |"
            )


def kernels(tools: Tools) -> None:
    flags = ["format=json", "min_time=0.05", "repetitions=5", "enable_random_interleaving=true"]
    command = [str(tools.built("hot_paths")), *(f"--benchmark_{flag}" for flag in flags)]
    results = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=1200).stdout)["benchmarks"]
    rates: dict[str, dict[str, dict[str, float]]] = {}
    for result in results:
        if result.get("aggregate_name") == "median":
            work, kind, size = result["run_name"].split("/")
            rates.setdefault(work, {}).setdefault(size, {})[kind] = result["bytes_per_second"]
    sizes = [str(64 * MIB), str(MIB)]
    copy = {size: rates["memcpy"][size]["bytes"] for size in sizes}
    print("| Loop | 64 MiB | Slowest type | 1 MiB | Slowest type |\n|---|---|---|---|---|")
    print("| memcpy | " + " | | ".join(f"{copy[size] / 1e9:.1f} GB/s" for size in sizes) + " | |")
    for work in ("fill", "validate", "sum", "prod", "min", "max", "divide", "widen", "narrow"):
        cells = []
        for size in sizes:
            shares = sorted((rate / copy[size], kind) for kind, rate in rates[work][size].items())
            cells += [f"{shares[0][0]:.2f} to {shares[-1][0]:.2f}", shares[0][1]]
        print(f"| {work} | {' | '.join(cells)} |")


def memory(tools: Tools) -> None:
    print("| Sweep | Peak MB of a rank | Three sizes + 50 MB |\n|---|---|---|")
    for flags, size in (("all", 8), ("allreduce", 256 * MIB), ("all --algorithm bcube", 256 * MIB)):
        with cluster(2) as hosts:
            # GNU time gives the peak of the process or of any child that it waited for.
            ranks = on_each(
                hosts, "time", "-f", "%M", tools.doctor, "bench", *flags.split(), "-e", size, "-f", 2, "-n", 1
            )
            peak = max(int(rank.err.split()[-1]) for rank in ranks) * 1024 / 1e6
        print(f"| `{flags} -e {size}` | {peak:.0f} | {3 * size / 1e6 + 50:.0f} |")


def main() -> None:
    parts: dict[str, Callable[[Tools], None]] = {part.__name__: part for part in (overhead, shaped, kernels, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doctor", type=Path)
    parser.add_argument("python", help="a Python that has PyTorch")
    parser.add_argument("--pairs", type=int, default=15)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        parts[name](Tools(options.doctor.resolve(), options.python, options.pairs))
        print(flush=True)


if __name__ == "__main__":
    main()
