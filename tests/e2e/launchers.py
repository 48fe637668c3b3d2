"""Real sshd and Slurm on lab hosts. Both run as an ordinary user, which is all that a user namespace can offer."""

import contextlib
import subprocess
from pathlib import Path

from lab import SEARCH_PATH, Host, Lab, wait_for

USER = "tester"
AS_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


def add_user(host: Host) -> None:
    """Makes the lab's folder the home of the one user that the host knows."""
    folder = host.lab.folder
    (folder / "passwd").write_text(f"root:x:0:0::/:/bin/sh\n{USER}:x:1000:1000::{folder}:/bin/bash\n")
    host.sh(f"mount --bind {folder}/passwd /etc/passwd")


def await_port(host: Host, port: int) -> None:
    wait_for(lambda: host.sh(f"ss -Hltn sport = {port}"))


class Ssh:
    """A login machine that may ssh to the hosts, and is itself no member."""

    def __init__(self, lab: Lab, hosts: list[Host]) -> None:
        self.lab = lab
        self.folder = lab.folder / ".ssh"
        self.folder.mkdir(mode=0o700)
        for name in ("id_ed25519", "host_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True)
        (self.folder / "known_hosts").write_text("* " + (self.folder / "host_key.pub").read_text())
        (self.folder / "sshd_config").write_text(
            f"HostKey {self.folder}/host_key\nAuthorizedKeysFile {self.folder}/id_ed25519.pub\n"
            "StrictModes no\nPidFile none\nSetEnv CUDA_VISIBLE_DEVICES=\n"
        )
        self.configure("")
        self.login = lab.host("login")
        self.login.plug("eth0", "lan", "10.7.0.200/24")
        self.login.resolve({host.name: host.address for host in hosts})
        for host in [self.login, *hosts]:
            add_user(host)
            host.resolve({"login": "10.7.0.200"})
            host.sh("mount -t tmpfs none /etc/ssh")  # this machine's settings are not the lab's

    def configure(self, text: str) -> None:
        (self.folder / "config").write_text(f"{text}\nHost *\n  User {USER}\n  Port 2222\n")
        (self.folder / "config").chmod(0o600)

    def serve(self, *hosts: Host, flags: str = "-De") -> "Ssh":
        for host in hosts:
            host.start(*AS_USER, "/usr/sbin/sshd", flags, "-p", 2222, "-f", self.folder / "sshd_config")
        for host in hosts:
            await_port(host, 2222)
        return self


class Slurm:
    """munged and slurmctld on a head node, and slurmd on each host. Slurm calls gpu1 node1."""

    def __init__(self, lab: Lab, hosts: list[Host], settings: str = "") -> None:
        folder = lab.folder
        self.head = lab.host("head")
        self.head.plug("eth0", "lan", "10.7.0.200/24")
        nodes = {f"node{number}": host for number, host in enumerate(hosts, 1)}
        node_lines = "\n".join(
            f"NodeName={n} NodeHostname={h.name} NodeAddr={h.address} CPUs=2" for n, h in nodes.items()
        )
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": SEARCH_PATH}
        (folder / "slurm.conf").write_text(f"""
ClusterName=lab
SlurmctldHost=head(10.7.0.200)
SlurmUser={USER}
SlurmdUser={USER}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MpiDefault=none
ReturnToService=2
{settings}
{node_lines}
PartitionName=all Nodes=ALL Default=YES State=UP
""")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # which needs no mount while it is unused
        for name in nodes:
            (folder / f"spool-{name}").mkdir()
        for host in [self.head, *hosts]:
            add_user(host)
            host.resolve({"head": "10.7.0.200", **{each.name: each.address for each in hosts}})
        key = folder / "munge.key"
        key.write_bytes(bytes(range(128)))
        key.chmod(0o600)
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        self.head.start(*AS_USER, "munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists)
        self.head.start(*AS_USER, "slurmctld", "-D", env=self.env)
        await_port(self.head, 6817)
        for name, host in nodes.items():
            host.start(*AS_USER, "slurmd", "-D", "-N", name, env=self.env)
        # slurmd runs a health check as it starts, so a node may be drained before it is ever seen idle.
        wait_for(lambda: sum(state in ("idle", "drain") for state in self.states()) == len(hosts))

    def states(self) -> list[str]:
        return self.run("sinfo", "-hN", "-o", "%t").out.split()

    def run(self, *command: object, **variables: str):
        process = self.head.start(*AS_USER, *command, env={**self.env, **variables})
        process.wait()
        return process


def doctors_on(hosts):
    lines = []
    for pid in [pid for host in hosts for pid in host.pids()]:
        with contextlib.suppress(OSError):
            lines.append(Path(f"/proc/{pid}/cmdline").read_text())
    return [line for line in lines if "ddpdoctor" in line]
