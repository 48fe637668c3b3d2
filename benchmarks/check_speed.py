"""How long `ddpdoctor check` takes on four hosts, sound and broken, beside a one-allreduce PyTorch job."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import faults
from lab import Host, Lab, wait_for

TIMEOUT = 5
Variables = list[dict[str, str]]
Fault = Callable[[list[Host], Variables], object]


def take_port(hosts: list[Host], _: Variables) -> None:
    hosts[0].start(sys.executable, "-c", "import socket, time; s = socket.create_server(('', 29500)); time.sleep(60)")
    wait_for(lambda: hosts[0].sh("ss -Hltn"))


def everywhere(name: str, value: str) -> Fault:
    def change(_: list[Host], variables: Variables) -> None:
        for each in variables:
            each[name] = value

    return change


CASES: dict[str, Fault] = {
    "sound": lambda hosts, env: None,
    "IPv6 on one node": lambda hosts, env: faults.advertise_ipv6(hosts[3]),
    "container bridge": lambda hosts, env: faults.advertise_docker_bridge(hosts[1]),
    "wrong interface name": lambda hosts, env: env[2].update(GLOO_SOCKET_IFNAME="eth9"),
    "master is not rank 0": everywhere("MASTER_ADDR", "gpu2"),
    "misspelt master name": everywhere("MASTER_ADDR", "gup1"),
    "duplicate rank": lambda hosts, env: env[3].update(RANK="1"),
    "port taken": take_port,
    "corrupted data": lambda hosts, env: faults.corrupt_large_packets(hosts[2]),
    "silence: master port dropped": lambda hosts, env: hosts[0].firewall("iifname eth0 tcp dport 29500 drop"),
    "silence: data ports dropped": lambda hosts, env: faults.block_ephemeral_ports(hosts[1]),
    "silence: MTU black hole": lambda hosts, env: faults.drop_large_frames(hosts, hosts[2]),
    "silence: a rank is absent": everywhere("WORLD_SIZE", "5"),
}


@dataclass
class Run:
    seconds: float
    megabytes: float
    outcome: str


def run_once(command: list[str], fault: Fault) -> Run:
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
        hosts = lab.cluster(4)
        master = {"WORLD_SIZE": "4", "MASTER_ADDR": hosts[0].address, "MASTER_PORT": "29500"}
        variables = [{"RANK": str(rank), **master} for rank in range(4)]
        fault(hosts, variables)
        start = time.monotonic()
        # GNU time gives the peak of the process or of any child that it waited for.
        ranks = [h.start("time", "-f", "%M", *command, env=env) for h, env in zip(hosts, variables, strict=True)]
        codes = {rank.wait() for rank in ranks}
        seconds = time.monotonic() - start
        findings = json.loads(ranks[0].out or "{}").get("findings", [])
        named = [each["code"] + (" (fix proven)" if each["fix"]["verified"] else "") for each in findings]
        peak = max(int(rank.err.split()[-1]) for rank in ranks) * 1024 / 1e6
        return Run(seconds, peak, ", ".join(named) or f"exit {max(codes)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doctor", type=Path)
    parser.add_argument("python", help="a Python that has PyTorch")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    doctor = [str(options.doctor.resolve()), "check", "--json", "-", "--timeout", str(TIMEOUT)]
    job = [options.python, str(Path(faults.__file__).resolve().with_name("allreduce_job.py"))]
    rows = [("PyTorch, sound", job, CASES["sound"])] + [(name, doctor, fault) for name, fault in CASES.items()]
    print("| Case | Median s | Slowest s | Peak MB | Result |\n|---|---|---|---|---|")
    for name, command, fault in rows:
        runs = [run_once(command, fault) for _ in range(options.runs)]
        times = [run.seconds for run in runs]
        outcomes = "; ".join(sorted({run.outcome for run in runs}))
        peak = max(run.megabytes for run in runs)
        print(f"| {name} | {statistics.median(times):.2f} | {max(times):.2f} | {peak:.0f} | {outcomes} |", flush=True)


if __name__ == "__main__":
    main()
