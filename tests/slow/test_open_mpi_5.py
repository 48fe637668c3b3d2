"""Open MPI 5 in a prefix of its own, on hosts whose loader finds no PMIx."""

import json
import shutil
from pathlib import Path

import pytest
from doctor import BINARY
from launchers import AS_USER, Ssh
from test_oldest_system import environment

pytestmark = pytest.mark.skipif(not shutil.which("micromamba"), reason="Open MPI 5 comes by micromamba")


def test_every_rank_finds_rank_zero(lab):
    hosts = lab.cluster(3)
    Ssh(lab, hosts).serve(*hosts)
    for host in hosts:
        for library in Path("/usr/lib").glob("*/libpmix.so.2"):
            host.sh(f"mount --bind /dev/null {library}")
    saved = lab.new_file("json")
    mpirun = [environment("openmpi=5") / "bin/mpirun", "--bind-to", "none", "--host", "gpu1,gpu2,gpu3"]
    process = hosts[0].start(*AS_USER, *mpirun, BINARY, "check", "--json", saved)
    assert process.wait() == 0, process.out + process.err
    report = json.loads(saved.read_text())
    assert (report["verdict"], len(report["nodes"])) == ("pass", 3)
