"""Nodes with files of their own, for the tests that need no real PyTorch: only its metadata is read."""

import shlex

from doctor import Doctor, Job, agreed


class Nodes:
    """Each has its own folder `own`, in which `lib` is on the PYTHONPATH."""

    def __init__(self, lab, count):
        self.hosts = lab.cluster(count)
        self.job = Job(self.hosts, PYTHONPATH="own/lib")
        self.own = lab.folder / "own"
        self.own.mkdir()
        for host in self.hosts:
            host.sh(f"mount -t tmpfs none {self.own}")
            self.install(host, "torch", "2.13.0")
            self.write(host, "train.py", "import torch\n")

    def write(self, host, name, text=""):
        path = self.own / name
        host.sh(f"mkdir -p {path.parent}; printf %s {shlex.quote(text)} > {path}")

    def remove(self, host, pattern):
        host.sh(f"rm -r {self.own}/{pattern}")

    def install(self, host, package, version):
        host.sh(f"rm -rf {self.own}/lib/{package}*")
        self.write(host, f"lib/{package}/__init__.py", "raise SystemExit('it was imported')")
        self.write(host, f"lib/{package}-{version}.dist-info/METADATA")

    def check(self, *arguments, command="python3 own/train.py"):
        words = ["--no-rehearsal", *command.split(), *arguments]
        return agreed([Doctor(host, *words, env=env) for host, env in self.job.env.items()])
