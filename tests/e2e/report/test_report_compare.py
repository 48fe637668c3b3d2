"""Two runs side by side, and reports with their names replaced."""

import ipaddress
import json
import re
import sys

import pytest
from doctor import Doctor, Job, agreed, start_smoke, wait_for_listener
from explaining import explain
from faults import advertise_ipv6, shape_all
from reporting import FORMATS, SAVED, refusal, rendered, report


def saved(doctors):
    agreed(doctors)
    return doctors[0].file


def test_changed_settings_and_new_findings(lab):
    hosts = lab.cluster(3)
    old = saved(Job(hosts).start())
    assert report("--compare", old, saved(Job(hosts).start()))["findings"] == []
    hosts[1].sh("ip link set eth0 mtu 1400")
    advertise_ipv6(hosts[2])
    new = saved(Job(hosts, NCCL_IB_DISABLE="1").start())
    comparison = report("--compare", old, new)
    comparison.blames("address-family-mismatch", "gpu3")
    assert {
        "gpu2: MTU was 1500 on eth0, and is now 1400 on eth0",
        "gpu3: Gloo's address was eth0 10.7.0.3, and is now eth0 fd07::3",
        'gpu[1-3]: NCCL_IB_DISABLE was unset, and is now "1"',
    } <= set(comparison.finding("setting-changed")["evidence"])
    cured = report("--compare", new, old)
    cured.assert_passed()
    assert "No longer found: address-family-mismatch gpu3" in cured["notes"]
    assert ["wrong way round" in each.text for each in (comparison, cured)] == [False, True]
    assert "gpu" not in json.dumps(report("--compare", old, new, "--redact"))


@pytest.mark.quiet
def test_a_sweep_that_became_slower(lab):
    hosts = lab.cluster(2)

    def sweep(rate, size="1M"):
        shape_all(hosts, rate)
        return saved(Job(hosts).start("-b", size, "-e", size, "-n", 5, command="bench"))

    old, slower = sweep("100mbit"), sweep("30mbit")
    assert "allreduce float sum at 1 MiB" in report("--compare", old, slower).blames("regression")["evidence"][0]
    report("--compare", old, sweep("90mbit")).assert_passed()
    assert any(note.startswith("Faster") for note in report("--compare", slower, old)["notes"])
    assert report("--compare", old, sweep("100mbit", "2M"))["verdict"] == "incomplete"


def test_the_node_that_became_slower_is_named():
    comparison = report("--compare", SAVED / "schema-1/baseline.json", SAVED / "schema-1/smoke.json")
    assert comparison.found("error") == [("slow-node", ["gpu3"]), ("regression", ["gpu3"])]
    assert comparison.finding("regression")["evidence"][0].startswith("gpu3: Sending over TCP")


def test_runs_with_nothing_in_common_are_no_pass(lab):
    files = [saved([Doctor(host)]) for host in lab.cluster(2)]
    comparison = report("--compare", *files)
    assert (comparison["verdict"], "no node" in comparison["summary"]) == ("incomplete", True)


def test_logs_are_not_compared():
    assert "can't be compared" in refusal("--compare", SAVED / "schema-1/explain.json", SAVED / "schema-1/check.json")


def everything_redacted(*files):
    return "".join(rendered(form, *files, "--redact") for form in FORMATS) + report(*files, "--redact").text


def test_redaction_keeps_the_diagnosis_and_no_name(lab):
    names = ["zebra07.lab.acme.org", "zebra08.lab.acme.org", "okapi"]
    hosts = [lab.host(name) for name in names]
    for number, host in enumerate(hosts, 61):
        host.plug("eth0", "lan", f"198.51.100.{number}/24")
        host.resolve({name: f"198.51.100.{n}" for n, name in enumerate(names, 61)})
    hosts[2].sh("ip address add 2001:db8:77::63/64 dev eth0")
    hosts[2].resolve({"okapi": "2001:db8:77::63"})
    script = lab.folder / "secret project/tapir.py"
    script.parent.mkdir()
    script.write_text("import socket, time\nheld = socket.create_server(('', 29500))\ntime.sleep(100)")
    hosts[0].start(sys.executable, script)
    wait_for_listener(hosts[0], 29500)
    file = saved(Job(hosts, MASTER_ADDR=names[0]).start("--python", script.parent / "wombat/bin/python"))
    macs = [host.sh("cat /sys/class/net/eth0/address").strip() for host in hosts]
    secrets = "|".join(["zebra|okapi|acme|198.51|db8:77|tapir|secret|project|wombat", lab.folder.name, *macs])
    assert re.findall(secrets, file.read_text())
    assert re.findall(secrets, everything_redacted(file)) == []

    redacted = report(file, "--redact")
    first, second, odd = redacted["nodes"]
    assert [node["name"] for node in redacted["nodes"]] == [
        "hosta07.domain1.example",
        "hosta08.domain1.example",
        "hostb",
    ]
    assert redacted.finding("address-family-mismatch")["fix"]["env"] == {"hostb": {"GLOO_SOCKET_IFNAME": "eth0"}}
    low, high, other = (ipaddress.ip_address(node["gloo"]["address"]) for node in (first, second, odd))
    assert low < high
    assert high in ipaddress.ip_network(f"{low}/24", strict=False)
    assert other.version == 6
    assert str(other) in redacted.finding("address-family-mismatch")["evidence"][0]


def test_redaction_of_logs(tmp_path):
    log = tmp_path / "tapir-run/zebra2.log"
    log.parent.mkdir()
    log.write_text(
        "zebra2:4242:4242 [0] NCCL INFO Bootstrap : Using eth0:198.51.100.62<0>\n"
        '  File "/home/wombat/okapi/fit.py", line 9, in main\n'
        "[E socket.cpp:860] [c10d] The client socket has timed out after 900s while trying to connect to "
        "(gnu-head.acme.org, 29500).\n"
        "[rank1]: OSError: 401 for https://wombat:hunter2@git.acme.com/okapi?token=1 and 's3://acme/okapi.csv'\n"
        "[rank2]: ValueError: no quota, API_KEY=hunter2, hf_hunter2hunter2, 'runs/okapi/step_1.pt'\n"
        "zebra2:4242:4243 [0] NCCL WARN Connection closed by remote peer ip-198-51-100-7.ec2.internal<48122>\n"
        "RendezvousTimeoutError: The node 'gnu-tail_2211_0' has failed to join the rendezvous 'okapi-llm'\n"
    )
    file = tmp_path / "saved.json"
    file.write_text(json.dumps(explain(log)))
    assert re.findall("zebra|tapir|wombat|okapi|gnu-|acme|198.51|hunter2", everything_redacted(file)) == []
    assert "timed out after 900s" in report(file, "--redact", "-v").text


def test_a_smoke_tests_lists_are_redacted_alike(lab):
    doctors = start_smoke(lab.cluster(3), "--only", "check")
    assert report(saved(doctors), "--redact")["smoke"]["good"] == ["hosta1", "hosta2", "hosta3"]
