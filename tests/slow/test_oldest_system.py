"""The oldest C and C++ libraries that docs/install.md promises, and the ones before, as conda-forge builds them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from doctor import Doctor
from installations import uninstall, unpacked_tarball
from launchers import AS_USER, Ssh

pytestmark = pytest.mark.skipif(not shutil.which("micromamba"), reason="old libraries come by micromamba")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ddpdoctor/runtimes"
GLIBC = ["ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"]
# In one process, since no program starts between two of these mounts.
MOUNT = """
import ctypes, os, sys
for path in sys.argv[1:]:
    system = "/lib/x86_64-linux-gnu/" + os.path.basename(path)
    assert ctypes.CDLL(None).mount(path.encode(), system.encode(), None, 4096, None) == 0  # MS_BIND
"""


def environment(*packages):
    home = CACHE / "-".join(packages).replace("=", "-")
    if not (home / "complete").exists():
        create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", home, *packages]
        subprocess.run(create, check=True, timeout=600)
        (home / "complete").touch()
    return home


def gcc_libraries(version):
    return environment(f"libstdcxx-ng={version}", f"libgcc-ng={version}") / "lib"


def make_old(host, gcc):
    glibc = environment("sysroot_linux-64=2.34") / "x86_64-conda-linux-gnu/sysroot/lib64"
    paths = [glibc / name for name in GLIBC] + [gcc_libraries(gcc) / n for n in ("libstdc++.so.6", "libgcc_s.so.1")]
    mounting = host.start(sys.executable, "-c", MOUNT, *paths)
    assert mounting.wait() == 0, mounting.err
    assert "version 2.34" in host.sh("/lib64/ld-linux-x86-64.so.2 --version")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return unpacked_tarball(tmp_path_factory.mktemp("tarball")) / "bin/ddpdoctor"


def assert_it_works(host, program, env=None):
    for command in (["check"], ["bench", "-e", "1M"], ["train"]):
        process = host.start(program, *command, env=env)
        assert process.wait() == 0, process.out + process.err
        assert re.search(r"^(# )?(pass|warn): ", process.out, re.MULTILINE), process.out


def test_the_tarball_on_the_oldest(lab, program):
    (host,) = lab.cluster(1)
    make_old(host, gcc=12)
    assert_it_works(host, program)


def test_the_advice_for_an_older_libstdcxx_works(lab, program):
    (host,) = lab.cluster(1)
    make_old(host, gcc=11)
    refused = host.start(program, "check")
    assert refused.wait() == 126 and "on LD_LIBRARY_PATH" in refused.err, refused.err
    assert_it_works(host, program, {"LD_LIBRARY_PATH": str(gcc_libraries(12))})


def test_a_copy_on_the_oldest(lab):
    hosts = lab.cluster(2)
    # Debian's sshd and bash need a newer glibc, so neither may start afresh.
    ssh = Ssh(lab, hosts).serve(*hosts, flags="-Der")
    passwd = lab.folder / "passwd"
    passwd.write_text(passwd.read_text().replace("/bin/bash", "/bin/sh"))
    uninstall(hosts[1])
    make_old(hosts[1], gcc=12)
    Doctor(ssh.login, "--hosts", "gpu1,gpu2", "--copy", prefix=AS_USER).report().assert_passed()
