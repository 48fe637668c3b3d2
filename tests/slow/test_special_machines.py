"""Tests that need more of the machine than CI may ask for."""

import re
from pathlib import Path

from conftest import skip_outside_ci
from doctor import Doctor, agreed


def test_size_over_2_gib(lab):
    available = int(re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())[1]) << 10
    if available < 12 << 30:
        skip_outside_ci("it needs 12 GiB of free memory")
    size = (2 << 30) + 4099
    flags = f"allreduce broadcast -d uint8 -b {size} -n 1 -w 0"
    # On a busy machine, just touching this much memory can take minutes.
    doctor = Doctor(lab.host("laptop"), *flags.split(), command="bench", timeout=200)
    doctor.process.wait(600)
    report = agreed([doctor])
    report.assert_passed()
    assert [row["count"] for row in report["bench"]["rows"]] == [size, size]


def test_the_toolkits_real_stub_is_recognised(lab):
    stubs = list(Path("/usr/local/cuda").glob("lib*/stubs/libcuda.so"))
    if not stubs:
        skip_outside_ci("no CUDA toolkit is installed")
    (lab.folder / "libcuda.so.1").symlink_to(stubs[0])
    (host,) = lab.cluster(1)
    env = {"LD_LIBRARY_PATH": str(lab.folder)}
    assert "stub" in agreed([Doctor(host, "--backend=nccl", env=env)]).blames("gpu-driver", "gpu1")["summary"]
    agreed([Doctor(host, env=env)]).assert_passed()
