"""A minimal Debian root from debootstrap: the packages as an ordinary user, and the README's two commands."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MIRROR = os.environ.get("DEBIAN_MIRROR", "http://deb.debian.org/debian")
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root")


def run(*command, minutes=10, **options):
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60 * minutes,
        check=False,
        **options,
    )
    assert done.returncode == 0, done.stdout[-8000:]
    return done.stdout


class System:
    def __init__(self, folder):
        self.folder = folder

    def sh(self, script, user="root", online=False, minutes=10):
        """It pivots, since a chroot may not make the user namespaces that the tests need."""
        enter = f"""
            mount --bind {self.folder} {self.folder}; cd {self.folder}
            mount -t proc none proc; mount -t sysfs none sys; mount --rbind /dev dev; mount -t tmpfs none dev/shm
            {"" if online else "ip link set lo up"}
            pivot_root . mnt; umount -l /mnt
            exec su --login {user} --command {shlex.quote("set -e; " + script)}"""
        apart = ["--mount", "--pid", "--fork", "--kill-child", *([] if online else ["--net"])]
        return run("unshare", *apart, "sh", "-ec", enter, minutes=minutes)


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debian")
    run("debootstrap", "--variant=minbase", "bookworm", folder, MIRROR)
    folder.chmod(0o755)
    shutil.copy("/etc/hosts", folder / "etc/hosts")
    System(folder).sh("useradd --create-home user")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def system(pristine, tmp_path):
    run("cp", "-a", pristine, tmp_path / "root")
    yield System(tmp_path / "root")
    shutil.rmtree(tmp_path / "root")


@pytest.fixture(scope="module")
def packages():
    run(ROOT / "scripts/package", "x86_64", "deb", minutes=120)
    return ROOT / "build/packages"


def assert_it_works(system, program):
    system.sh("! command -v python3 python gcc g++ cc")
    assert "pass: the job can start" in system.sh(f"{program} check", "user")
    assert "Out of bounds values : 0 OK" in system.sh(f"{program} bench -e 1M", "user")
    assert "\npass: " in system.sh(f"{program} train", "user")


def test_the_deb(system, packages):
    shutil.copy(next(packages.glob("*.deb")), system.folder / "tmp/ddpdoctor.deb")
    system.sh("apt-get update; apt-get install -y --no-install-recommends /tmp/ddpdoctor.deb", online=True)
    assert_it_works(system, "ddpdoctor")
    system.sh("ls /usr/share/man/man1/ddpdoctor.1.gz /usr/share/bash-completion/completions/ddpdoctor")
    system.sh("apt-get purge -y ddpdoctor; ! find /usr -name '*ddpdoctor*' | grep .")


def test_the_tarball(system, packages):
    shutil.copy(next(packages.glob("*x86_64.tar.gz")), system.folder / "tmp/ddpdoctor.tar.gz")
    system.sh("tar xf /tmp/ddpdoctor.tar.gz; mv ddpdoctor-* tools", "user")
    assert_it_works(system, "tools/bin/ddpdoctor")


def test_the_readmes_two_commands(system):
    quickstart, tests = re.findall(r"^    (scripts/\S+) +#", (ROOT / "README.md").read_text(), re.MULTILINE)
    run("git", "clone", "--quiet", "--bare", "--no-hardlinks", ROOT, system.folder / "srv/ddpdoctor.git")
    # A site's own authorities, which pip needs behind a proxy.
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", system.folder / "srv/authorities.crt")
    (system.folder / "etc/pip.conf").write_text("[global]\ncert = /srv/authorities.crt\n")
    install_git = "apt-get update; apt-get install -y --no-install-recommends git"
    system.sh(f"{install_git}; git clone file:///srv/ddpdoctor.git", online=True)
    assert "pass: the job can start" in system.sh(f"cd ddpdoctor; {quickstart}", online=True, minutes=60)
    summary = system.sh(f"cd ddpdoctor; {tests}", online=True, minutes=90).splitlines()[-1]
    # One test needs a CUDA toolkit.
    assert re.search(r"= \d+ passed(, 1 skipped)? in", summary), summary
