"""--ignore, in each kind of command."""

import faults
import pytest
from doctor import BRIEF, Doctor, Job, agreed, fitness, smoke
from explaining import explain_text
from reporting import SAVED, refusal, report


def lucky(lab):
    hosts = lab.cluster(3)
    hosts[1].resolve({"gpu2": "127.0.1.1"})
    return Job(hosts)


def test_an_accepted_warning_is_a_note_that_strict_lets_by(lab):
    result = lucky(lab).check("--strict", "--ignore", "slow-link", "--ignore=loopback-address, port-in-use")
    assert (result["verdict"], result.found("info")) == ("pass", [("loopback-address", ["gpu2"])])
    assert "; ignored: loopback-address" in result["summary"] and result.stage("addresses")["status"] == "pass"


def test_one_node_cannot_ignore_for_the_rest(lab):
    job = lucky(lab)
    flags = [["--ignore", "loopback-address"], [], []]
    doctors = [Doctor(host, *own, env=env) for own, (host, env) in zip(flags, job.env.items(), strict=True)]
    agreed(doctors).blames("loopback-address", "gpu2", severity="warning")


def test_an_ignored_error_is_no_promise_that_the_job_starts(lab):
    hosts = lab.cluster(3)
    faults.advertise_ipv6(hosts[2])
    result = Job(hosts).check("--ignore", "address-family-mismatch")
    assert result.found("error") == [] and not result["launch"]
    assert "can meet" not in result["summary"] and "ignored: address-family-mismatch" in result["summary"]


def test_what_an_ignored_error_kept_from_being_tested_stays_untested(lab):
    hosts = lab.cluster(2)
    faults.block_ephemeral_ports(hosts[0], "reject with tcp reset")
    assert Job(hosts).check("--ignore", "port-blocked", timeout=BRIEF)["verdict"] == "incomplete"


def test_smoke_keeps_a_node_whose_fault_is_accepted(lab):
    hosts = lab.cluster(3)
    faults.advertise_ipv6(hosts[0])
    assert fitness(smoke(hosts, "--only", "check"))[1] == "gpu1"
    assert fitness(smoke(hosts, "--only", "check", "--ignore", "address-family-mismatch"))[1] == ""


def test_a_saved_warning_passes_and_a_saved_error_may_hide_others():
    assert report(SAVED / "schema-1/check-rdma.json", "--ignore", "rdma-path")["verdict"] == "pass"
    failed = SAVED / "schema-1/check.json"
    assert report(failed, "--ignore", "address-family-mismatch")["verdict"] == "incomplete"
    assert report(failed, "--ignore", "slow-link") == report(failed)


def test_a_failed_jobs_log_never_passes():
    log = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
    (finding,) = explain_text(log)["findings"]
    result = explain_text(log, "--ignore", finding["code"])
    assert (result["verdict"], result["findings"][0]["severity"]) == ("incomplete", "info")


@pytest.mark.parametrize(
    ("code", "words"), [("slow-lnk", "did you mean slow-link?"), ("?", "the code of"), ("not-tested", "can't pass")]
)
def test_what_cannot_be_ignored_is_refused(code, words):
    assert words in refusal(SAVED / "schema-1/check.json", "--ignore", code)
