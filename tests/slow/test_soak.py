"""Many checks in a row, and two at once: no false alarm, no hang, and nothing left behind."""

from doctor import Job, agreed, assert_nothing_left

SCRATCH = "/dev/shm /var/tmp"


def private_scratch(hosts):
    for host in hosts:
        host.sh(f"for folder in {SCRATCH}; do mount -t tmpfs none $folder; done")


def assert_tidy(lab, hosts):
    assert_nothing_left(hosts)
    assert [host.sh(f"find {SCRATCH} -mindepth 1") for host in hosts] == [""] * len(hosts)
    # The folder is each doctor's home and working folder, and the lab numbers all the files that it makes there.
    assert [path.name for path in lab.folder.iterdir() if not path.name.split(".")[0].isdigit()] == []


def test_200_consecutive_checks(lab):
    hosts = lab.cluster(4)
    private_scratch(hosts)
    for _ in range(200):
        Job(hosts, TMPDIR="/var/tmp").check().assert_passed()
        assert_tidy(lab, hosts)


def two_groups(lab, hosts, *ports):
    groups = [Job(hosts, MASTER_PORT=str(port), TMPDIR="/var/tmp").start() for port in ports]
    reports = [agreed(doctors) for doctors in groups]
    assert_tidy(lab, hosts)
    for port, report in zip(ports, reports, strict=True):
        assert [member["launch"]["port"]["value"] for member in report["facts"]["roster"]] == [port] * len(hosts)
    return reports


def test_two_groups_at_once_on_the_same_hosts(lab):
    hosts = lab.cluster(4)
    private_scratch(hosts)
    for _ in range(10):
        for report in two_groups(lab, hosts, 29500, 29501):
            report.assert_passed()


def test_a_group_on_the_others_side_port_stays_apart(lab):
    hosts = lab.cluster(4)
    private_scratch(hosts)
    for ports in [(29500, 28487), (28487, 29500)] * 5:
        for report in two_groups(lab, hosts, *ports):
            report.assert_passed()
