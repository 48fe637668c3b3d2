"""A rank is lost while NCCL's kernels spin on the GPU: the doctor must say so in time, and leave the GPU usable."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from rig import sharing_a_gpu

SWEEP = ["-b", "64K", "-e", "64K", "-n", 20]


def sound_sweep(rig):
    """The seconds that it took."""
    start = time.monotonic()
    rig.doctor("bench", *SWEEP, ranks=sharing_a_gpu(2)).assert_sound("bench", warnings=["gpu-assignment"])
    return time.monotonic() - start


def start_endless_sweep(rig):
    """With a timeout that is short, and yet enough for this machine."""
    timeout = max(5, round(1.5 * sound_sweep(rig)))
    doctors = [rig.start_doctor("bench", *SWEEP, "-N", 0, env=own, timeout=timeout) for own in sharing_a_gpu(2)]

    def has_a_row():
        assert not any(doctor.has_ended() for doctor in doctors), doctors[0].output
        return all(re.search(r"^ +65536 ", doctor.output, re.MULTILINE) for doctor in doctors)

    rig.until(has_a_row, "the first row")
    return doctors, timeout


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def assert_recovered(rig, doctors):
    rig.look_at_children()
    children = [child for doctor in doctors for child in rig.children_of(doctor)]
    rig.until(lambda: not any(map(is_running, children)), "the doctors' ranks to end")
    sound_sweep(rig)


@pytest.mark.deadline(150)
@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGKILL, "peer-died"), (signal.SIGSTOP, "rank-stalled")], ids=["killed", "stopped"]
)
def test_a_rank_is_lost(rig, number, code):
    doctors, timeout = start_endless_sweep(rig)
    rank = [child for child, log in doctors[1].child_logs().items() if " via NET/" in log][-1]
    assert rank in rig.children_of(doctors[1])
    os.kill(rank, number)
    lost_at = time.monotonic()
    report = rig.agreed(doctors)
    assert time.monotonic() - lost_at < 2 * timeout + 10
    assert report.codes("error") == [code] and report["bench"]["rows"], report.text
    assert_recovered(rig, doctors)


@pytest.mark.deadline(150)
def test_a_doctor_is_killed(rig):
    doctors, _ = start_endless_sweep(rig)
    os.kill(doctors[1].pid, signal.SIGKILL)
    assert rig.report_of(doctors[0]).codes("error") == ["peer-died"]
    assert_recovered(rig, doctors)


@pytest.mark.deadline(150)
def test_ctrl_c_keeps_the_rows_so_far(rig):
    doctors, _ = start_endless_sweep(rig)
    os.killpg(doctors[0].pid, signal.SIGINT)
    report = rig.report_of(doctors[0])
    assert "was interrupted" in report.finding("peer-died")["summary"] and report["bench"]["rows"], report.text
    rig.finish(doctors[1])
    assert_recovered(rig, doctors)
