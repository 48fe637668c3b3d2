"""One test's processes: each has its deadline, leaves output in its folder, and ends with it."""

import contextlib
import ctypes
import functools
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from reports import Report

HERE = Path(__file__).resolve().parent
PR_SET_PDEATHSIG = 1
LIBC = ctypes.CDLL(None)
# Whatever would make a doctor join a job, or send beyond this machine.
LAUNCH_VARIABLES = (
    *("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_", "PET_", "TORCHELASTIC_", "SLURM", "OMPI_", "PMI", "DDPDOCTOR_"),
    *("GLOO_", "NCCL_COMM_", "NCCL_HOSTID", "NCCL_SOCKET_", "NCCL_DEBUG"),
)
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket", "NCCL_IB_DISABLE": "1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def sharing_a_gpu(count, distinct_hosts=True):
    """Variables for ranks that all take GPU 0. NCCL admits them if it takes them for different hosts."""
    group = {"WORLD_SIZE": count, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "LOCAL_RANK": 0}
    return [{**group, "RANK": i, "NCCL_HOSTID": f"host{i * distinct_hosts}"} for i in range(count)]


def die_with(parent):
    LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:  # it has died since the fork
        os._exit(1)


class Process:
    def __init__(self, stem, command, variables):
        self.stem, self.log = stem, Path(f"{stem}.log")
        command = [str(word) for word in command]
        variables = {name: str(value) for name, value in {**LOOPBACK, "NCCL_DEBUG": "INFO", **variables}.items()}
        Path(f"{stem}.command").write_text(shlex.join([*map("=".join, variables.items()), *command]) + "\n")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(LAUNCH_VARIABLES)}
        with self.log.open("wb") as log:
            self.popen = subprocess.Popen(
                command,
                env={**inherited, "PYTHONDONTWRITEBYTECODE": "1", **variables},
                cwd=stem.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=functools.partial(die_with, os.getpid()),
            )
        self.pid = self.popen.pid
        self.child_outputs = {}

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def has_ended(self):
        """It stays unreaped until close(), so that its process group's number can't become another's."""
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def exit_code(self):
        state = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        return state.si_status if state.si_code == os.CLD_EXITED else -state.si_status

    def hold_output_of(self, child):
        """A doctor's child writes NCCL's log to a file in memory, which outlasts it if it is opened in time."""
        with contextlib.suppress(OSError):
            if child not in self.child_outputs and os.readlink(f"/proc/{child}/fd/1").startswith("/memfd:"):
                self.child_outputs[child] = os.open(f"/proc/{child}/fd/1", os.O_RDONLY)

    def child_logs(self):
        logs = {child: os.pread(file, 8 << 20, 0).rstrip(b"\0") for child, file in self.child_outputs.items()}
        return {child: log.decode(errors="replace") for child, log in logs.items() if log}

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)

    def close(self, deadline):
        with contextlib.suppress(subprocess.TimeoutExpired):  # a process that is stuck in the driver can't be ended
            self.popen.wait(max(deadline - time.monotonic(), 0))
        for number, log in enumerate(self.child_logs().values(), 1):
            Path(f"{self.stem}.child{number}.log").write_text(log, errors="replace")
        for file in self.child_outputs.values():
            os.close(file)


class Rig:
    def __init__(self, machine, folder, seconds):
        self.machine, self.folder, self.seconds = machine, folder, seconds
        self.deadline = time.monotonic() + seconds
        self.processes, self.figures = [], []
        self.groups = {}  # the process group of each pid that was seen
        folder.mkdir(parents=True)

    def next_stem(self, name):
        return self.folder / f"{len(self.processes) + 1:02}-{name}"

    def start(self, name, *command, env=None):
        self.processes.append(Process(self.next_stem(name), command, env or {}))
        return self.processes[-1]

    def children_of(self, process):
        return [pid for pid, group in self.groups.items() if group == process.pid != pid]

    def look_at_children(self):
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        known, self.groups = self.groups, {}
        for pid in pids:
            with contextlib.suppress(OSError):
                self.groups[pid] = known[pid] if pid in known else os.getpgid(pid)
        for process in self.processes:
            for child in self.children_of(process):
                process.hold_output_of(child)

    def until(self, condition, what):
        while not condition():
            if time.monotonic() > self.deadline:
                raise TimeoutError(f"After {self.seconds:.0f} s, the test was still waiting for {what}")
            self.look_at_children()
            time.sleep(0.01)

    def finish(self, process):
        self.until(process.has_ended, f"{process.stem.name} to end")
        return process.exit_code()

    def await_words(self, process, words):
        self.until(lambda: words in process.output or process.has_ended(), f'"{words}" from {process.stem.name}')
        assert words in process.output, process.output

    def start_doctor(self, command, *flags, env=None, timeout=60, finds_nccl=False, prefix=(), job=()):
        line = [*prefix, self.machine.doctor, command, *flags, "--json", f"{self.next_stem(command)}.json"]
        line += ["--timeout", timeout]
        if self.machine.nccl and not finds_nccl and "--python" not in flags and command not in ("explain", "ps"):
            line += ["--nccl-lib", self.machine.nccl]
        return self.start(command, *line, *job, env={"PATH": self.machine.search_path, **(env or {})})

    def report_of(self, doctor):
        code = self.finish(doctor)
        return Report.read(Path(f"{doctor.stem}.json"), code, doctor.output)

    def agreed(self, doctors):
        first, *others = (self.report_of(doctor) for doctor in doctors)
        assert all(other["findings"] == first["findings"] for other in others), others
        return first

    def doctor(self, command, *flags, ranks=({},), **options):
        """Runs a doctor for each set of variables, and returns their report."""
        return self.agreed([self.start_doctor(command, *flags, env=own, **options) for own in ranks])

    def nccl_logs(self):
        return "".join(log for process in self.processes for log in process.child_logs().values())

    def start_driver(self, *words):
        return self.start(f"driver-{words[0]}", sys.executable, HERE / "driver.py", *words)

    def start_pytorch(self, *words, env=None):
        return self.start(f"pytorch-{words[0]}", self.machine.python, HERE / "reference.py", *words, env=env)

    def answer_of(self, process):
        assert self.finish(process) == 0, process.output
        return json.loads(process.output.rpartition("\nanswer ")[2].splitlines()[0])

    def pytorch(self, *words, ranks=({},)):
        """What PyTorch measures by itself."""
        processes = [self.start_pytorch(*words, env=own) for own in ranks]
        answers = [self.answer_of(process) for process in processes]
        return answers[0]

    def assert_plausible(self, what, doctors, pytorchs, least, most):
        ratio = doctors / pytorchs
        line = f"{what}: {doctors:.4g}, and {pytorchs:.4g} in PyTorch; the ratio {ratio:.2f} must be {least} to {most}"
        self.figures.append(line)
        assert least <= ratio <= most, line

    def close(self):
        for process in self.processes:
            process.kill()
        deadline = time.monotonic() + 10
        for process in self.processes:
            process.close(deadline)
