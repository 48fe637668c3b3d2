"""What an administrator needs of `smoke`: racks, bars, a baseline, a soak, and the same figures in every format."""

import json
import re
import time
import xml.etree.ElementTree as ET

import faults
import pytest
from doctor import BINARY, Doctor, agreed, assert_nothing_left, fitness, slow, smoke, start_smoke
from lab import wait_for

LINKS = ("--only", "links")


def shaped(lab, size):
    hosts = lab.cluster(size)
    faults.shape_all(hosts)
    return hosts


def saved(lab, report):
    path = lab.new_file("json")
    path.write_text(json.dumps(report))
    return path


def shown(lab, *arguments):
    process = lab.host("desk").start(BINARY, "report", *arguments)
    process.wait()
    return process.out


@pytest.mark.quiet
@pytest.mark.parametrize(
    ("uplink", "moved", "groups", "severity", "ratio"),
    [
        ("50mbit", [2, 3], ["gpu[1-2]", "gpu[3-4]"], "error", 8),
        slow("200mbit", [1, 3, 5], ["gpu[1,3,5]", "gpu[2,4,6]"], "warning", 3),
    ],
    ids=["thin", "oversubscribed"],
)
def test_racks(lab, uplink, moved, groups, severity, ratio):
    hosts = shaped(lab, 2 * len(moved))
    before = saved(lab, smoke(hosts, *LINKS))
    faults.move_to_another_rack([hosts[n] for n in moved], uplink)
    report = smoke(hosts, *LINKS)
    assert report.found(severity) == [("slow-uplink", [])] and report["smoke"]["bad"] == []
    (found,) = report["smoke"]["uplinks"]
    assert found["groups"] == groups and found["oversubscription"] == pytest.approx(ratio, rel=0.2)
    assert len(report["smoke"]["good"]) == (0 if severity == "error" else len(hosts))
    after = saved(lab, report)
    assert ("The slowest path over TCP" in shown(lab, "--compare", before, after)) == (severity == "error")
    gauge = re.search(r"^ddpdoctor_slowest_link\S+ (\S+)", shown(lab, after, "--prometheus", "-"), re.MULTILINE)
    assert float(gauge[1]) / 1e9 == pytest.approx(min(each["slowest_path"] for each in report["smoke"]["rates"]))


@pytest.mark.quiet
@pytest.mark.parametrize("is_slow_majority", [False, slow(True)], ids=["one hypervisor", "a slow majority"])
def test_two_nodes_that_are_fast_only_with_each_other(lab, is_slow_majority):
    hosts = shaped(lab, 4)
    if is_slow_majority:
        faults.shape_all(hosts[2:], "50mbit")
    else:
        faults.share_a_hypervisor(*hosts[:2], "800mbit")
    report = smoke(hosts, *LINKS)
    assert (report["verdict"], fitness(report)[1]) == (("fail", "gpu3,gpu4") if is_slow_majority else ("pass", ""))


@pytest.mark.quiet
def test_one_bad_node_in_every_format(lab):
    hosts = shaped(lab, 4)
    hosts[2].shape("eth0", "160mbit")
    bad = lab.new_file("txt")
    report = smoke(hosts, *LINKS, "--tolerance", "12%", "--bad-hosts", bad)
    assert re.match(r"3 of 4 nodes are fit; gpu3 sends at (7[6-9]|8[0-4])% of the expected rate\n", report.text)
    assert re.fullmatch(r"gpu3 ddpdoctor slow-node: gpu3 sends at \d+% of the expected rate\n", bad.read_text())
    path = saved(lab, report)
    assert shown(lab, path, "--bad-hosts", "-") == bad.read_text()
    assert shown(lab, path, "--good-hosts", "-") == "gpu1\ngpu2\ngpu4\n"
    rate = report["smoke"]["rates"][2]["out"]
    figure = f"{rate * 8000:.3g} Mbit/s"
    page = shown(lab, path, "--html", "-")
    case = ET.fromstring(shown(lab, path, "--junit", "-")).find(".//*[@name='node gpu3']/failure")
    assert all(figure in text for text in (report.finding("slow-node")["summary"], page, case.text))
    gauge = re.search(r'direction="out".*"gpu3"} (\S+)', shown(lab, path, "--prometheus", "-"))
    assert float(gauge[1]) / 1e9 == pytest.approx(rate)
    mac = hosts[2].sh("cat /sys/class/net/eth0/address").strip()
    private = ("--tolerance 12%", mac)
    assert all(each in page for each in private) and "more than 12% is an error" in page
    assert not any(each in shown(lab, path, "--redact", "--html", "-") for each in private)


@pytest.mark.quiet
def test_a_baseline_makes_one_new_node_judgeable(lab):
    hosts = shaped(lab, 3)
    baseline = smoke(hosts[:2], *LINKS)
    baseline["smoke"]["load"][0]["cpu"] = 0.9
    faults.shape_all(hosts[2:], "40mbit")
    report = smoke(hosts[::2], *LINKS, "--baseline", saved(lab, baseline))
    assert fitness(report) == ("gpu1", "gpu3", "") and "baseline was saved on busy nodes" in report.text


def test_a_baseline_is_the_expected_inventory(lab):
    hosts = lab.cluster(1)
    baseline = smoke(hosts, "--only", "compute")
    baseline["smoke"]["figures"]["compute"][0]["flops"] = 1e6
    less = lab.new_file("meminfo")
    less.write_text(
        re.sub(r"\d+", lambda total: str(int(total[0]) * 15 // 16), hosts[0].sh("cat /proc/meminfo"), count=1)
    )
    hosts[0].sh(f"mount --bind {less} /proc/meminfo")
    report = smoke(hosts, "--only", "compute", "--baseline", saved(lab, baseline))
    assert "memory" in report.blames("node-mismatch", "gpu1")["summary"]


@pytest.mark.quiet
@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--min-link 0.3G", "slow-node"),
        ("--min-busbw 0.1", "low-bandwidth"),
        slow("--min-link 150Mbit/s --min-busbw 10MB/s", ""),
    ],
)
def test_the_administrators_own_bars(lab, flags, code):
    report = smoke(shaped(lab, 3), "--only", "links,collective", *flags.split())
    assert [each[0] for each in report.found("error")] == [code] * bool(code)
    assert not code or f"{flags.split()[0]} asks for" in report.text
    assert report["smoke"]["bad"] == []  # what all nodes have singles out none


def test_the_collective_in_overlapping_groups(lab):
    hosts = lab.cluster(6)
    report = smoke(hosts, "--only", "collective", "--group-size", 4)
    report.assert_passed()
    groups = [sorted(each["members"]) for each in report["facts"]["smoke"]["parts"]]
    assert groups == [[0, 1, 2], [3, 4, 5], [1, 2, 3], [0, 4, 5]]
    assert "4 overlapping groups" in report.stage("collective")["detail"]
    assert_nothing_left(hosts)


@pytest.mark.quiet
@pytest.mark.parametrize("fault", ["drift", slow("none"), slow("flap"), slow("dip"), slow("bar")])
def test_a_soak(lab, fault):
    hosts = shaped(lab, 4)
    doctors = start_smoke(hosts, *LINKS, "--soak", "12s", *["--min-link", "180Mbit/s"] * (fault == "bar"), timeout=3)
    # The survey sends under 25 MB from each node, and each of the soak's rounds about 12.
    wait_for(lambda: int(hosts[1].sh("cat /sys/class/net/eth0/statistics/tx_bytes")) > 90e6, 60)
    if fault in ("drift", "dip", "bar"):
        hosts[1].shape("eth0", "160mbit" if fault == "bar" else "100mbit")
    if fault == "dip":
        time.sleep(4.5)
        hosts[1].shape("eth0", "200mbit")
    if fault == "flap":
        hosts[1].firewall("tcp flags syn drop")
    report = agreed(doctors)
    assert any("Soaking: " in doctor.process.err for doctor in doctors)
    code = {"drift": "slow-node", "bar": "slow-node", "flap": "link-errors"}.get(fault)
    expected = [(code, ["gpu2"])] if code else []
    assert fault != "dip" or report.found("warning") == [("slow-node", ["gpu2"])], report
    assert report.found("error") == expected, report
    assert report["facts"]["smoke"]["soak"]["took"] >= 12 and (fault != "none" or report["verdict"] == "pass")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tolerance 0.1", "from 1 to 99"),
        ("--min-link fast", "9Gbit/s"),
        ("--min-busbw 10G", "GB/s"),
        ("--soak 8d", "from 5s to 7d"),
        ("--min-link 1 --skip links", "needs the links stage"),
    ],
)
def test_a_bar_that_cant_be_applied(lab, flags, message):
    process = Doctor(lab.host("alone"), *flags.split(), command="smoke").process
    assert process.wait() == 2 and message in process.err, process.err


def test_a_bar_that_nothing_was_held_to_is_no_pass(lab):
    assert smoke(lab.cluster(1), *LINKS, "--min-link", "1")["verdict"] == "incomplete"


def test_the_verdict_says_what_the_links_did_not_show(lab):
    hosts = lab.cluster(2)
    assert smoke(hosts[:1], *LINKS)["verdict"] == "incomplete"
    report = smoke(hosts, *LINKS, "--tolerance", "99")
    assert "whether the link is fast" in report["summary"].partition("not looked at: ")[2], report
