"""The program in a venv that is not activated, laid out as its wheel would be."""

import os
import shutil
import subprocess
import sys

import pytest
from doctor import BINARY, Doctor
from installations import uninstall
from lab import SEARCH_PATH, wait_for
from launchers import AS_USER, Ssh
from reporting import ROOT


def install(folder, python, *flags):
    subprocess.run([python, "-m", "venv", "--without-pip", *flags, folder], check=True, timeout=60)
    return shutil.copy(BINARY, folder / "bin/ddpdoctor")


def add_nccl(venv, library):
    (packages,) = venv.glob("lib/python3*/site-packages")
    (packages / "nvidia").symlink_to(library.parents[2])


@pytest.mark.parametrize(("flags", "version"), [(["--system-site-packages"], "2.27.7"), ([], "2.18.3")])
def test_its_nccl_comes_first_if_it_has_pytorch(lab, torch_python, nccl_wheels, flags, version):
    own, active = lab.folder / "my venv", lab.folder / "active"
    program = install(own, torch_python, *flags)
    install(active, sys.executable)
    add_nccl(own, nccl_wheels["2.27.7"])
    add_nccl(active, nccl_wheels["2.18.3"])
    (own / "bin/python").unlink()
    (own / "bin/python").write_text("#!/bin/sh\ntouch started\n")
    (own / "bin/python").chmod(0o755)
    report = Doctor(lab.cluster(1)[0], program=program, env={"VIRTUAL_ENV": str(active)}).report()
    assert report["nodes"][0]["nccl_library"]["version"] == version
    assert not (lab.folder / "started").exists()


@pytest.mark.unsanitized
def test_its_python_trains(lab, torch_python):
    program = install(lab.folder / "venv", torch_python, "--system-site-packages")
    flags = ["--engine=torch", "--standalone", "--nproc-per-node=1", "--steps=2"]
    report = Doctor(lab.cluster(1)[0], *flags, command="train", program=program, timeout=90).report()
    assert report["facts"]["roster"][0]["launch"]["python"] == str(lab.folder / "venv/bin/python")
    assert report["train"]["steps"] == 2, report


@pytest.mark.quiet  # `ps` sees other tests' jobs
@pytest.mark.unsanitized
def test_copy_brings_its_py_spy(lab, py_spy, torch_python):
    program = install(lab.folder / "venv", sys.executable)
    (lab.folder / "venv/libexec/ddpdoctor").mkdir(parents=True)
    shutil.copy(os.environ["PY_SPY"], lab.folder / "venv/libexec/ddpdoctor")
    (host,) = lab.cluster(1)
    ssh = Ssh(lab, [host]).serve(host)
    host.sh(f"mount -t tmpfs none {lab.folder}/venv")
    (lab.folder / "job.py").write_text(
        "import time, torch\ndef load_batch():\n    print(1, flush=True); time.sleep(60)\nload_batch()"
    )
    # In a user namespace, only what that same sshd started may be looked at.
    job = ssh.login.start(*AS_USER, "ssh", "gpu1", f"RANK=0 WORLD_SIZE=1 MASTER_ADDR=gpu1 {torch_python} job.py")
    wait_for(lambda: job.out)
    doctor = Doctor(ssh.login, "--hosts=gpu1", "--copy", "-v", command="ps", prefix=AS_USER, program=program)
    assert "load_batch" in doctor.report().text


def test_copy_names_a_host_of_another_architecture(lab):
    hosts = lab.cluster(2)
    ssh = Ssh(lab, hosts).serve(hosts[0])
    uninstall(hosts[1])
    hosts[1].start(*AS_USER, "linux32", "/usr/sbin/sshd", "-De", "-p", 2222, "-f", ssh.folder / "sshd_config")
    wait_for(lambda: hosts[1].sh("ss -Hltn sport = 2222"))
    report = Doctor(ssh.login, "--hosts=gpu[1-2]", "--copy", prefix=AS_USER).report()
    assert (
        f"--copy sends a program for {os.uname().machine}" in report.blames("host-unreachable", "gpu2")["evidence"][0]
    )


def test_a_build_names_all_that_it_lacks(tmp_path):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Gloo", "Re2")]
    line = ["cmake", "-S", ROOT, "-B", tmp_path, "-DBUILD_TESTING=OFF", *absent]
    done = subprocess.run(line, env={"PATH": SEARCH_PATH}, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode != 0 and "apt install libgloo-dev libre2-dev\n" in done.stderr, done.stderr
