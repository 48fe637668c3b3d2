"""No false alarm on eight sound nodes, idle or busy."""

import faults
import pytest
from doctor import fitness, smoke


@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "busy"])
@pytest.mark.parametrize("run", range(20))
def test_no_false_alarm(lab, is_busy, run):
    hosts = lab.cluster(8)
    faults.shape_all(hosts)
    if is_busy:
        faults.keep_cpus_busy(hosts[run % 8])
    # Training takes most of the time and judges no speed, so only one run in five has it.
    report = smoke(hosts, *([] if run % 5 == 0 else ["--skip", "train"]), timeout=30)
    report.assert_passed()
    assert fitness(report)[1] == ""
