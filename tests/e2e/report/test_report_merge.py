"""Reports of nodes that could not reach each other, diagnosed together."""

import json

import pytest
from doctor import BRIEF, Doctor, Job, agreed, rank_env
from faults import add_network, advertise_ipv6
from reporting import SAVED, refusal, report


def saved_by(doctors):
    for doctor in doctors:
        doctor.report()
    return [doctor.file for doctor in doctors]


def merged(job, *flags):
    return report(*saved_by(job.start(*flags, timeout=BRIEF)))


def assert_cured(job, merge):
    """A merge can't try its fix, so it must not claim to. The test does."""
    assert not any(each["fix"]["verified"] for each in merge["findings"])
    for host in job.env:
        job.change(host, **merge.fix_for(host))
    job.check().assert_passed()


@pytest.mark.parametrize("how", ["drop", "reject with tcp reset"])
def test_a_firewall_on_the_master_and_a_fault_behind_it(lab, how):
    hosts = lab.cluster(4)
    hosts[0].firewall(f'iifname "eth0" meta l4proto tcp {how}')
    advertise_ipv6(hosts[3])
    files = saved_by(Job(hosts).start(timeout=BRIEF))
    merge = report(*files)
    assert merge.found("error") == [("port-blocked", ["gpu1"]), ("address-family-mismatch", ["gpu4"])], merge
    assert [node["name"] for node in merge["nodes"]] == ["gpu1", "gpu2", "gpu3", "gpu4"]
    assert merge.stage("collectives")["status"] == "skipped"
    assert report(*reversed(files)) == merge
    part = lab.folder / "part.json"
    assert ("missing-ranks", []) in report(*files[:3], "--html", lab.folder / "page.html").found("error")
    part.write_text(json.dumps(report(*files[:3])))
    assert report(part, files[3]) == merge
    assert report(*files, "--redact").found("error") == [
        ("port-blocked", ["hosta1"]),
        ("address-family-mismatch", ["hosta4"]),
    ]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"MASTER_PORT": "29501"}, "master-unreachable"),
        ({"MASTER_ADDR": "gpu11"}, "master-unresolved"),
        ({"MASTER_ADDR": "localhost"}, "master-not-local"),
        ({"MASTER_ADDR": "10.7.0.99"}, "master-not-local"),
    ],
)
def test_one_node_looks_elsewhere(lab, change, code):
    hosts = lab.cluster(3)
    job = Job(hosts).change(hosts[2], **change)
    merge = merged(job)
    merge.blames(code, "gpu3")
    assert_cured(job, merge)


def test_a_tutorials_master_address_on_every_node(lab):
    job = Job(lab.cluster(3), MASTER_ADDR="10.7.0.99")
    merge = merged(job)
    merge.blames("master-not-local", "gpu1")
    assert_cured(job, merge)


def test_a_master_address_that_is_nobodys_with_no_ranks(lab):
    doctors = [Doctor(host, "--master", "10.7.0.99", "--nnodes", 2, timeout=BRIEF) for host in lab.cluster(2)]
    assert "10.7.0.1" in report(*saved_by(doctors)).blames("master-not-local")["fix"]["text"]


def test_a_node_on_another_network(lab):
    hosts = lab.cluster(3)
    add_network(hosts, "eth1", "10.8.0")
    hosts[2].sh("ip link delete eth0")
    finding = merged(Job(hosts, GLOO_SOCKET_IFNAME="eth1")).blames("master-unreachable", "gpu3")
    assert finding["fix"]["env"] == {"gpu3": {"MASTER_ADDR": "10.8.0.1"}}


def cut_off(hosts):
    """The last host reaches nobody, so it and the rest form two groups."""
    hosts[-1].firewall('iifname "eth0" meta l4proto tcp drop')
    return hosts


def behind_the_separation(merge):
    return [
        (each["severity"], each["code"], each["nodes"])
        for each in merge["findings"]
        if each["severity"] != "info" and each["code"] not in ("port-blocked", "backend-unavailable")
    ]


def test_a_fault_that_one_group_tested_outlives_a_prediction_about_another(lab):
    hosts = cut_off(lab.cluster(4))
    hosts[1].plug("eth1", "storage", "10.1.0.2/24")
    hosts[1].resolve({"gpu2": "10.1.0.2"})
    advertise_ipv6(hosts[3])
    assert sorted(behind_the_separation(merged(Job(hosts)))) == [
        ("error", "address-family-mismatch", ["gpu4"]),
        ("error", "unreachable-address", ["gpu2"]),
    ]


def test_an_address_that_another_node_has_too_blames_only_its_advertiser(lab):
    hosts = cut_off(lab.cluster(3))
    for host in (hosts[0], hosts[2]):
        host.plug("docker0", f"inside-{host.name}", "10.0.3.1/24")
    hosts[2].resolve({"gpu3": "10.0.3.1"})
    assert behind_the_separation(merged(Job(hosts))) == [("error", "unreachable-address", ["gpu3"])]


@pytest.fixture
def nccl_job(lab, nccl_wheels):
    return Job(cut_off(lab.cluster(3)), LD_LIBRARY_PATH=str(nccl_wheels["2.28.9"].parent))


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({}, None),
        ({"NCCL_SOCKET_IFNAME": "^docker"}, "loopback-address"),
        ({"NCCL_SOCKET_IFNAME": "docker0"}, "unreachable-address"),
        ({"NCCL_SOCKET_IFNAME": "ib0"}, "interface-not-found"),
        ({"NCCL_SOCKET_FAMILY": "AF_INET6"}, "address-family-mismatch"),
    ],
)
def test_nccls_address_is_predicted_as_a_whole_group_finds_it(lab, nccl_job, change, code):
    for host in lab.hosts:
        host.plug("docker0", f"inside-{host.name}", "172.17.0.1/16")
    odd = lab.hosts[2]
    odd.sh("ip address add fd07::3/64 dev eth0")
    merge = merged(nccl_job.change(odd, **change), "--backend=nccl")
    expected = [("error", code, ["gpu3"])] if code else []
    assert behind_the_separation(merge) == expected, merge
    assert not code or merge.stage("nccl")["status"] == "fail"
    odd.sh("nft flush ruleset")
    assert behind_the_separation(nccl_job.check("--backend=nccl")) == expected


def test_nccl_may_mix_families_that_every_node_has(lab, nccl_job):
    for number, host in enumerate(lab.hosts, 1):
        host.sh(f"ip address add fd07::{number}/64 dev eth0")
    nccl_job.change(lab.hosts[2], NCCL_SOCKET_FAMILY="AF_INET6")
    assert behind_the_separation(merged(nccl_job, "--backend=nccl")) == []


def test_a_group_keeps_its_fix_for_nccl(lab, nccl_job):
    merge = merged(nccl_job.change(lab.hosts[1], NCCL_SOCKET_IFNAME="^docker"), "--backend=nccl")
    assert behind_the_separation(merge) == [("error", "loopback-address", ["gpu2"])]
    assert merge.fix_for(lab.hosts[1]) == {"NCCL_SOCKET_IFNAME": "eth0"}


def test_doctors_that_ran_one_after_the_other_show_no_firewall(lab):
    files = [saved_by([Doctor(host, env=rank_env(rank, 2), timeout=2)])[0] for rank, host in enumerate(lab.cluster(2))]
    assert "did not run while" in report(*files).blames("missing-ranks")["summary"]


def test_a_store_file_that_is_not_shared(lab):
    hosts = lab.cluster(2)
    folder = lab.folder / "scratch"
    folder.mkdir()
    hosts[1].sh(f"mount -t tmpfs none {folder}")
    job = Job(hosts, MASTER_ADDR=None, MASTER_PORT=None)
    merged(job, "--init-method", f"file://{folder}/store").blames("file-store-not-shared", "gpu1", "gpu2")


def test_the_reports_of_one_group_are_one_report(lab):
    doctors = Job(lab.cluster(3)).start()
    assert agreed(doctors)["findings"] == report(*(doctor.file for doctor in doctors))["findings"]
    assert "other_groups" not in report(doctors[0].file, doctors[1].file)


def test_what_is_not_one_attempt_is_refused(lab):
    job = Job(lab.cluster(2))
    first, second = (saved_by(job.start())[0] for _ in range(2))
    assert "different runs on" in refusal(first, second)
    assert "a separate, complete job" in refusal(first, SAVED / "schema-1/check.json")
    assert 'of "check" and another of "bench"' in refusal(first, SAVED / "schema-1/bench.json")
    assert "give explain all the logs" in refusal(first, SAVED / "schema-1/explain.json")


def test_an_endpoint_that_is_each_nodes_own_blames_them_alike(lab):
    hosts = lab.cluster(3)
    flags = ["--nnodes=3", "--rdzv-backend=c10d", "--rdzv-endpoint=localhost:29400"]
    merge = report(*saved_by([Doctor(host, *flags, timeout=BRIEF) for host in hosts]))
    finding = merge.blames("master-not-local", "gpu1", "gpu2", "gpu3")
    assert finding["fix"]["flags"] == {host.name: {"--rdzv-endpoint": "10.7.0.1:29400"} for host in hosts}


def test_without_the_masters_report(lab):
    job = Job(lab.cluster(3))
    del job.env[lab.hosts[0]]
    evidence = merged(job).blames("missing-ranks")["evidence"]
    assert [line.split(":")[0] for line in evidence] == ["gpu2", "gpu3"]
