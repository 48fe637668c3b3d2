"""A root folder with nothing but glibc 2.28, as RHEL 8 has it, BusyBox and Python. QEMU runs the one for aarch64."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from lab import Host

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ddpdoctor"
PLATFORMS = {"x86_64": ("linux-64", "amd64"), "aarch64": ("linux-aarch64", "arm64")}
QEMU_RULE = r":aarch64:M:18:\xb7\x00::/usr/bin/qemu-aarch64-static:PF"  # by the ELF header's machine


def environment(machine: str, *packages: str) -> Path:
    home = CACHE / "runtimes" / "-".join([machine, *packages]).replace("=", "-")
    if not (home / "complete").exists():
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", home, "--no-pyc"]
        variables = {**os.environ, "CONDA_OVERRIDE_GLIBC": "2.28"}
        subprocess.run(
            [*create, "--platform", PLATFORMS[machine][0], *packages], check=True, timeout=600, env=variables
        )
        (home / "complete").touch()
    return home


class OldSystem:
    def __init__(self, machine: str, folder: Path) -> None:
        self.machine, self.folder = machine, folder
        self.python = environment(machine, "python=3.11") / "bin/python"
        toolchain = CACHE / "portable" / machine
        sysroot = toolchain / f"compiler/{machine}-conda-linux-gnu/sysroot"
        apt = {
            "Dir::State": toolchain / "apt",
            "Dir::Cache": toolchain / "apt",
            "Dir::State::status": "/dev/null",
            "Dir::Etc::SourceList": toolchain / "apt/sources.list",
            "Dir::Etc::SourceParts": "/dev/null",
            "APT::Architecture": PLATFORMS[machine][1],
            "APT::Architectures": PLATFORMS[machine][1],
        }
        options = " ".join(f"-o {name}={value}" for name, value in apt.items())
        script = f"""
            apt-get -qq {options} download busybox-static; dpkg-deb --extract busybox*.deb .
            mkdir -p proc sys dev etc tmp usr/lib64 .{CACHE}; touch etc/hosts etc/passwd etc/nsswitch.conf
            cp -a {sysroot}/lib64 .; ln -s lib64 lib; cp -a {sysroot}/usr/lib64/gconv usr/lib64
            for name in $(qemu-{machine}-static bin/busybox --list | grep -vx busybox); do ln -s busybox bin/$name; done
            ln -s sh bin/bash"""
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True, timeout=300)
        if machine == "x86_64":
            # Only for the host's NCCL. On aarch64 there is none at all.
            old = environment(machine, "libstdcxx-ng=8.5", "libgcc-ng=8.5")
            for name in ("libstdc++.so.6", "libgcc_s.so.1"):
                shutil.copy(old / "lib" / name, folder / "lib64")

    def mount_on(self, host: Host) -> None:
        shared = ["/proc", "/sys", "/dev", "/etc/hosts", "/etc/passwd", "/etc/nsswitch.conf", CACHE, host.lab.folder]
        host.sh(f"mount -t tmpfs none {self.folder}/tmp; mkdir -p {self.folder}{host.lab.folder}")
        host.sh("".join(f"mount --rbind {path} {self.folder}{path}; " for path in shared))
        if self.machine != os.uname().machine:
            # The rule holds in the lab's user namespace, for as long as this host lasts.
            rules = "/proc/sys/fs/binfmt_misc"
            host.sh(f"mount -t binfmt_misc none {rules}")
            host.sh(f"[ -e {rules}/aarch64 ] || printf %s {shlex.quote(QEMU_RULE)} > {rules}/register")

    def entry(self, home: Path) -> list[str]:
        """What runs a command in there, as an ordinary user."""
        return ["unshare", "--user", "--map-user=1000", "--map-group=1000", f"--root={self.folder}", f"--wd={home}"]
