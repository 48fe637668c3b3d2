"""What the kit finds out about the machine, without the doctor's help."""

import os
import platform
import shutil
import sys
from pathlib import Path

import pytest


class NotRunnable(Exception):
    pass


def last_line(text):
    return text.strip().rpartition("\n")[2][:300]


class Machine:
    def __init__(self, prefix):
        self.doctor = prefix / "bin/ddpdoctor"
        # Links are not followed: the interpreter's own path is what makes it a venv's.
        self.python = os.path.abspath(shutil.which(os.environ.get("TORCH_PYTHON", "")) or sys.executable)
        self.search_path = os.pathsep.join([os.path.dirname(self.python), os.environ.get("PATH", os.defpath)])
        self.gpus, self.nccl = 0, ""
        self.pytorch, self.why_no_pytorch = None, ""
        self.lines = [f"Linux {platform.release()}, {' '.join(platform.libc_ver())}, {os.cpu_count()} CPUs"]

    def inspect(self, rig):
        version = rig.start("version", self.doctor, "--version")
        if rig.finish(version) != 0:
            raise NotRunnable(f"ddpdoctor doesn't start here: {last_line(version.output)}")
        self.lines.append(version.output.splitlines()[0])

        count = rig.start_driver("count")
        if rig.finish(count) != 0:
            raise NotRunnable(f"there is no GPU: {last_line(count.output)}")
        self.gpus = rig.answer_of(count)

        described = rig.start_pytorch("describe")
        try:
            self.pytorch = rig.answer_of(described)
        except (AssertionError, TimeoutError):
            why = last_line(described.output) if described.has_ended() else "it didn't start in time"
            self.why_no_pytorch = f"{self.python} has no working PyTorch with CUDA: {why}"
            self.nccl = next(Path(self.python).parents[1].glob("lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2"), "")
            self.lines += [f"GPUs: {self.gpus}", self.why_no_pytorch]
            return
        self.nccl = self.pytorch["nccl_path"]
        self.lines += [
            f"{self.gpus} x {self.pytorch['gpus'][0]['name']}",
            f"PyTorch {self.pytorch['version']} in {self.python}",
            f"NCCL {self.pytorch['nccl_version']} at {self.nccl}" if self.nccl else "PyTorch has NCCL built in",
        ]

    def require_pytorch(self):
        return self.pytorch or pytest.skip(self.why_no_pytorch)
