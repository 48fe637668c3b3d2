"""The wheel, the tarball and `pip install` of a git URL, as a user without root, outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from doctor import Doctor, agreed, rank_env
from lab import SEARCH_PATH, wait_for
from launchers import AS_USER, Ssh
from old_system import ROOT, OldSystem

pytestmark = pytest.mark.skipif(not shutil.which("micromamba"), reason="the old C library comes by micromamba")
PATIENT = 300  # for QEMU
MACHINES = ["x86_64", "aarch64"]


def output(*command, minutes=5, **options):
    line = [str(word) for word in command]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60 * minutes, check=False, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-8000:]
    return done.stdout


@pytest.fixture(scope="module")
def package():
    built = set()

    def path_of(machine, suffix):
        if machine not in built:
            output(ROOT / "scripts/package", machine, minutes=120)
            built.add(machine)
        return max((ROOT / "build/packages").glob(f"*{machine}{suffix}"), key=os.path.getmtime)

    return path_of


@pytest.fixture(scope="module")
def old_systems(package, tmp_path_factory):
    made = {}

    def system_of(machine):
        package(machine, ".whl")
        if machine not in made:
            made[machine] = OldSystem(machine, tmp_path_factory.mktemp(machine))
        return made[machine]

    return system_of


class Site:
    """Two nodes with a shared home, and a login node. `system` is the nodes', if it isn't this machine's."""

    def __init__(self, lab, system, torch_python):
        self.lab, self.hosts = lab, lab.cluster(2)
        self.ssh = Ssh(lab, self.hosts)
        self.prefix = system.entry(lab.folder) if system else AS_USER
        self.has_torch = not system or system.machine == os.uname().machine
        self.python = torch_python if self.has_torch else system.python
        self.starter_env = {"QEMU_LD_PREFIX": str(system.folder)} if system else {}
        for host in self.hosts if system else []:
            system.mount_on(host)
        if system:
            with (self.ssh.folder / "sshd_config").open("a") as config:
                config.write(f'ForceCommand {shlex.join(self.prefix)} /bin/sh -c "$SSH_ORIGINAL_COMMAND"\n')
        self.ssh.serve(*self.hosts)

    def run(self, *command, env=None):
        process = self.hosts[0].start(*self.prefix, *command, env=env)
        assert process.wait(PATIENT) == 0, process.out + process.err
        return process.out

    def install(self, file):
        top = self.lab.folder / "my tools"
        if file.suffix == ".whl":
            shutil.copy(file, self.lab.folder)
            self.run(self.python, "-m", "venv", "--without-pip", "--system-site-packages", top)
            self.run(top / "bin/python", "-m", "pip", "install", "--no-index", file.name)
            assert self.run(top / "bin/python", "-m", "ddpdoctor", "--version").startswith("ddpdoctor ")
        else:
            top.mkdir()
            self.run("tar", "xzf", shutil.copy(file, self.lab.folder), "-C", top, "--strip-components=1")
        self.program = top / "bin/ddpdoctor"

    def group(self, command, *flags):
        options = {"command": command, "prefix": self.prefix, "program": self.program, "timeout": 100}
        doctors = [Doctor(h, *flags, env=rank_env(i, 2), **options) for i, h in enumerate(self.hosts)]
        for doctor in doctors:
            doctor.process.wait(2 * PATIENT)
        return agreed(doctors)

    def over_ssh(self, command, *flags):
        program = self.program
        if "--copy" in flags:  # from a place that the nodes don't have
            top = shlex.quote(str(program.parents[1]))
            self.ssh.login.sh(f"mount --bind {top} /mnt")
            program = "/mnt/bin/ddpdoctor"
        options = {"command": command, "prefix": AS_USER, "program": program, "env": self.starter_env}
        return Doctor(self.ssh.login, "--hosts=gpu[1-2]", *flags, timeout=100, **options).report()


def assert_every_command_works(site):
    lab, hosts = site.lab, site.hosts
    site.group("check", "--html=page.html").assert_passed()
    assert "pass" in site.run(site.program, "report", lab.reports[0])
    bench = site.group("bench", "all", "-e", "64K", "-f", "64", "-n", "2", "-w", "1", "-d", "all")
    assert bench["verdict"] == "pass" and len(bench["bench"]["rows"]) > 100, bench
    site.group("smoke", "--only=links,collective", "--ignore=slow-link").assert_passed()
    training = site.group("train", *([] if site.has_torch else ["--steps=3", "--batch-size=4", "--threads=1"]))
    assert training["verdict"] == ("pass" if site.has_torch else "incomplete"), training

    # As PowerShell saves it, so that the host's iconv is used too.
    (lab.folder / "job.log").write_text("[rank1]: OSError: [Errno 28] No space left on device\n", encoding="utf-16")
    output("zstd", "-q", lab.folder / "job.log")
    explained = hosts[0].start(*site.prefix, site.program, "explain", "job.log.zst")
    assert (explained.wait(), "No space left" in explained.out) == (1, True), explained.out + explained.err

    # What the hosts' own C library makes of their names, as the job would get it.
    for host in hosts:
        host.resolve({host.name: "127.0.1.1"})
    site.group("check").blames("loopback-address", "gpu1", "gpu2")
    job = shutil.copy(ROOT / "tests/e2e/allreduce_job.py", lab.folder)
    if not site.has_torch:
        Path(job).write_text("import os; os.environ['GLOO_SOCKET_IFNAME']")
    line = [
        *site.prefix,
        site.program,
        "run",
        "--timeout=100",
        *([] if site.has_torch else ["--keep-going"]),
        "--",
        site.python,
        job,
    ]
    jobs = [host.start(*line, env=rank_env(rank, 2)) for rank, host in enumerate(hosts)]
    assert [each.wait(PATIENT) for each in jobs] == [0, 0] and "GLOO_SOCKET_IFNAME=eth0" in jobs[1].err, jobs[1].err
    for host in hosts:
        host.resolve({host.name: host.address})

    site.over_ssh("check").assert_passed()
    site.over_ssh("check", "--copy").assert_passed()
    assert "py-spy 0." in site.run(site.program.parents[1] / "libexec/ddpdoctor/py-spy", "--version")
    if not site.has_torch:
        site.over_ssh("ps").assert_passed()
        return
    stuck = "import time, torch\ndef load_batch(): print(1, flush=True); time.sleep(200)\nload_batch()"
    (lab.folder / "stuck.py").write_text(stuck)
    rank = f"RANK=0 WORLD_SIZE=1 MASTER_ADDR=gpu1 {site.python} stuck.py"
    if site.prefix != AS_USER:  # each login has a user namespace of its own, and sees only its own processes
        look = f"{shlex.quote(str(site.program))} ps -v"
        script = f"{rank} >started & until [ -s started ]; do sleep 1; done; {look}; kill $!"
        assert "load_batch" in site.run("sh", "-c", script)
        return
    job = site.ssh.login.start(*AS_USER, "ssh", "gpu1", rank)
    wait_for(lambda: job.out)
    for flags in ([], ["--copy"]):
        assert "load_batch" in site.over_ssh("ps", "-v", *flags).text


@pytest.mark.parametrize("suffix", [".whl", ".tar.gz"])
@pytest.mark.parametrize("system", ["here", *MACHINES])
def test_every_command(lab, package, old_systems, torch_python, system, suffix):
    site = Site(lab, None if system == "here" else old_systems(system), torch_python)
    site.install(package("x86_64" if system == "here" else system, suffix))
    assert_every_command_works(site)


def test_real_nccl_loads_beside_an_old_libstdcxx(lab, package, old_systems, torch_python, nccl_wheels):
    site = Site(lab, old_systems("x86_64"), torch_python)
    assert "version 2.28" in site.run("/lib64/libc.so.6")
    site.install(package("x86_64", ".whl"))
    (packages,) = site.program.parents[1].glob("lib/python3*/site-packages")
    (packages / "nvidia").symlink_to(nccl_wheels["2.27.7"].parents[2])
    node = site.group("check")["nodes"][0]
    assert (node["nccl_library"]["version"], node["nccl"]["interface"]) == ("2.27.7", "eth0")


@pytest.mark.parametrize("machine", MACHINES)
def test_what_the_packages_hold(package, tmp_path, machine):
    wheel = package(machine, ".whl")
    assert wheel.name.endswith(f"-py3-none-manylinux_2_28_{machine}.whl") and wheel.stat().st_size < 40e6
    with tarfile.open(package(machine, ".tar.gz")) as archive:
        archive.extractall(tmp_path)
    (top,) = tmp_path.iterdir()
    with zipfile.ZipFile(wheel) as archive:
        (inside,) = [name for name in archive.namelist() if name.endswith("scripts/ddpdoctor")]
        assert archive.read(inside) == (top / "bin/ddpdoctor").read_bytes()
    dynamic = output("readelf", "--dynamic", top / "bin/ddpdoctor")
    assert set(re.findall(r"NEEDED.*\[(lib\w+|ld)", dynamic)) <= {"libc", "libm", "libdl", "libpthread", "librt", "ld"}
    assert "PATH" not in dynamic
    licences = " ".join(os.listdir(top / "share/doc/ddpdoctor/licences"))
    for name in ("gloo", "onednn", "re2", "fmt", "ssl", "gcc", "libarchive", "zlib", "asio", "cli11", "py-spy"):
        assert name in licences


@pytest.mark.parametrize("flags", [["--user"], ["--target", "somewhere"]])
def test_python_m_outside_a_venv(package, torch_python, tmp_path, flags):
    options = {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "PYTHONPATH": "somewhere", "PATH": SEARCH_PATH}}
    output(torch_python, "-m", "pip", "install", "--no-index", *flags, package("x86_64", ".whl"), **options)
    job = ["run", "--", "sh", "-c", "grep SigIgn /proc/self/status"]
    assert output(torch_python, "-m", "ddpdoctor", *job, **options) == output(*job[2:])


def test_a_git_url(lab, torch_python):
    venv = lab.folder / "venv"
    output(torch_python, "-m", "venv", "--system-site-packages", venv)
    # Unoptimised, it builds in half the time.
    output(venv / "bin/pip", "install", "-Ccmake.build-type=None", f"git+file://{ROOT}", minutes=60, cwd=lab.folder)
    site = Site(lab, None, torch_python)
    site.program = venv / "bin/ddpdoctor"
    assert_every_command_works(site)
