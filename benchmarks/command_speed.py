"""How long `ddpdoctor check COMMAND` takes on four sound hosts, beside that command with a one-allreduce script."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import lab

JOB = str(Path(lab.__file__).resolve().with_name("allreduce_job.py"))
TORCHRUN = "-m torch.distributed.run --nnodes=4 --node-rank={} --master-addr=gpu1"


def seconds_of(command: list[str], by_variables: bool) -> float:
    with tempfile.TemporaryDirectory() as folder, lab.Lab(Path(folder)) as built:
        group = {"WORLD_SIZE": "4", "MASTER_ADDR": "gpu1", "MASTER_PORT": "29500"}
        hosts = built.cluster(4)
        start = time.monotonic()
        processes = [
            host.start(*(word.format(n) for word in command), env={**group, "RANK": str(n)} if by_variables else {})
            for n, host in enumerate(hosts)
        ]
        if any(process.wait() != 0 for process in processes):
            raise SystemExit(processes[0].out + processes[0].err)
        return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doctor", type=Path)
    parser.add_argument("python", help="a Python that has PyTorch")
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    doctor = [str(options.doctor.resolve()), "check"]
    print("| Command | The job, s | The check, s | Median difference, s | With `--no-rehearsal`, s |")
    print("|---|---|---|---|---|")
    for name, flags in {"python": "", "torchrun": TORCHRUN}.items():
        job = [options.python, *flags.split(), JOB]
        commands = [job, [*doctor, *job], [*doctor, "--no-rehearsal", *job]]
        # In turns, since the machine's speed drifts.
        rounds = [[seconds_of(command, not flags) for command in commands] for _ in range(options.runs)]
        alone, checked, brief = (statistics.median(column) for column in zip(*rounds, strict=True))
        difference = statistics.median(each[1] - each[0] for each in rounds)
        print(f"| `{name}` | {alone:.2f} | {checked:.2f} | {difference:+.2f} | {brief:.2f} |", flush=True)


if __name__ == "__main__":
    main()
