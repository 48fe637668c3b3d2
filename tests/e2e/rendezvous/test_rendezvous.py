"""The way to the master, its port, c10d's names and file stores."""

import sys

import pytest
from doctor import BRIEF, Doctor, Job, agreed, rank_env, wait_for_listener
from faults import block_ephemeral_ports
from lab import wait_for

# Like a TCPStore, it never speaks first. It prints whatever it is sent.
SILENT_SERVER = """
import socket, threading
def hear(client):
    print(client.recv(100).decode(errors="replace"), end="", flush=True)
server = socket.create_server(("", 29500))
for _ in range(1000):
    threading.Thread(target=hear, args=[server.accept()[0]]).start()
"""
IDLE_CLIENT = "import socket, time; s = socket.create_connection(('gpu1', 29500)); print(1, flush=True); time.sleep(99)"


def occupy_port(host):
    script = host.lab.folder / "old_job.py"
    script.write_text(SILENT_SERVER)
    holder = host.start(sys.executable, script, "--password=hunter2")
    wait_for_listener(host, 29500)
    return holder


def test_taken_port_names_its_holder_and_leaves_it_alone(lab):
    hosts = lab.cluster(3)
    holder = occupy_port(hosts[0])
    job = Job(hosts)
    report = job.check()
    finding = report.blames("port-in-use", "gpu1")
    assert "leftover" in finding["summary"]
    assert f"pid {holder.pid} " in finding["evidence"][0]
    assert "old_job.py" in finding["evidence"][0]
    assert "hunter2" not in str(dict(report))
    job.assert_cured_by(report)
    assert holder.popen.poll() is None
    assert holder.out == ""


def test_port_that_another_groups_doctor_has_as_its_side_port_is_waited_for(lab):
    hosts = lab.cluster(2)
    waiting = Doctor(hosts[0], env=rank_env(0, 2))
    wait_for_listener(hosts[0], 28487)
    others = Job(hosts, MASTER_PORT="28487").start()
    wait_for(lambda: hosts[0].sh("ss -Htn state established sport = 27474"))
    agreed([waiting, Doctor(hosts[1], env=rank_env(1, 2))]).assert_passed()
    agreed(others).assert_passed()


def test_port_that_another_groups_doctor_keeps_is_in_use(lab):
    hosts = lab.cluster(2)
    Doctor(hosts[0], env=rank_env(0, 2), timeout=60)
    wait_for_listener(hosts[0], 28487)
    report = Job(hosts, MASTER_PORT="28487").check(timeout=BRIEF)
    assert "(ddpdoctor)" in report.blames("port-in-use", "gpu1")["evidence"][0]


def test_a_verified_port_is_the_one_that_was_tried(lab):
    hosts = lab.cluster(2)
    occupy_port(hosts[0])
    job = Job(hosts, MASTER_PORT=None)
    report = job.check()
    assert report.finding("launch-variable-missing")["fix"]["env"] == report.finding("port-in-use")["fix"]["env"]
    job.assert_cured_by(report)


def test_port_of_a_live_job(lab):
    hosts = lab.cluster(2)
    occupy_port(hosts[0])
    client = hosts[1].start(sys.executable, "-c", IDLE_CLIENT)
    wait_for(lambda: client.out)
    finding = Job(hosts).check().blames("port-in-use", "gpu1")
    assert "live job" in finding["summary"]
    assert "kill" not in finding["fix"]["text"]


@pytest.mark.parametrize("how", ["drop", "reject with tcp reset"])
def test_blocked_master_port(lab, how):
    hosts = lab.cluster(3)
    hosts[0].firewall(f'iifname "eth0" tcp dport 29500 {how}')
    job = Job(hosts)
    report = job.check(timeout=BRIEF)
    report.blames("port-blocked", "gpu1")
    job.assert_cured_by(report)


def test_master_address_of_another_rank(lab):
    job = Job(lab.cluster(3), MASTER_ADDR="gpu2")
    report = job.check()
    report.blames("master-not-local", "gpu1")
    job.assert_cured_by(report)


def test_master_name_that_one_node_resolves_to_another(lab):
    hosts = lab.cluster(4)
    for host in hosts:
        host.resolve({"head": "10.7.0.2" if host.name == "gpu4" else "10.7.0.1"})
    job = Job(hosts, MASTER_ADDR="head")
    report = job.check()
    report.blames("master-not-local", "gpu4")
    job.assert_cured_by(report)


def test_master_name_that_one_node_lacks(lab):
    hosts = lab.cluster(3)
    hosts[2].resolve({"gpu1": ""})
    *group, stray = Job(hosts, MASTER_ADDR="gpu1").start(timeout=BRIEF)
    agreed([stray]).blames("master-unresolved", "gpu3")
    agreed(group).blames("missing-ranks")


def test_under_kubernetes_the_masters_name_may_appear_late(lab):
    hosts = lab.cluster(2)
    job = Job(hosts, MASTER_ADDR="job-master-0", KUBERNETES_SERVICE_HOST="10.7.0.250")
    doctors = job.start()
    wait_for(lambda: all("Waiting" in doctor.process.err for doctor in doctors))
    for host in hosts:
        host.resolve({"job-master-0": "10.7.0.1"})
    agreed(doctors).assert_passed()


def test_misspelt_master_name_is_not_waited_for(lab):
    for doctor in Job(lab.cluster(2), MASTER_ADDR="gup1").start(timeout=3600):
        fix = doctor.report().blames("master-unresolved", doctor.host.name)["fix"]
        assert fix["env"] in ({}, {"gpu1": {"MASTER_ADDR": "10.7.0.1"}})
        assert not fix["verified"]


@pytest.mark.parametrize(
    ("master", "nodes", "words"),
    [("10.200.0.1", ["gpu2"], "no route"), ("10.7.0.99", [], "Nothing answers"), ("gpu1", [], "Nothing listens")],
)
def test_unreachable_master(lab, master, nodes, words):
    doctor = Doctor(lab.cluster(2)[1], env=rank_env(1, 2, MASTER_ADDR=master), timeout=BRIEF)
    assert words in agreed([doctor]).blames("master-unreachable", *nodes)["summary"]


def test_run_alone_says_what_one_side_sees_and_what_it_cannot(lab):
    report = agreed([Doctor(lab.cluster(2)[1], "--master", "gpu1", timeout=BRIEF)])
    assert report["verdict"] == "incomplete"
    evidence = " ".join(report.finding("one-sided-view")["evidence"])
    for words in ('"gpu1" to 10.7.0.1', "over eth0", "was refused", "which is on that route", "can't tell"):
        assert words in evidence
    assert report.stage("collectives")["status"] == "skipped"


def c10d(hosts, endpoint, report=None):
    flags = [f"--nnodes={len(hosts)}", "--rdzv-backend=c10d", f"--rdzv-endpoint={endpoint}"]
    return agreed([Doctor(host, *flags, env=report.fix_for(host) if report else {}) for host in hosts])


def test_c10d_endpoint_that_its_owner_does_not_recognise(lab):
    hosts = lab.cluster(2)
    hosts[0].sh("ip address add 10.7.0.100/24 dev eth0")
    report = c10d(hosts, "10.7.0.100")
    assert report.blames("rendezvous-no-host", "gpu1")["fix"]["verified"]
    c10d(hosts, "10.7.0.100", report).assert_passed()


def test_c10d_publishes_a_name_that_others_lack(lab):
    hosts = lab.cluster(3)
    for host in hosts[1:]:
        host.resolve({"gpu1": ""})
    report = c10d(hosts, "10.7.0.1")
    assert report.blames("master-unresolved", "gpu1")["fix"]["env"] == {"gpu1": {"PET_LOCAL_ADDR": "10.7.0.1"}}
    c10d(hosts, "10.7.0.1", report).assert_passed()


def test_stale_store_file_is_not_touched(lab):
    store = lab.folder / "store"
    store.write_bytes(b"old keys")
    before = store.stat()
    Job(lab.cluster(2)).check("--init-method", f"file://{store}").blames("file-store-stale", "gpu1", "gpu2")
    assert (store.stat().st_mtime_ns, store.stat().st_atime_ns) == (before.st_mtime_ns, before.st_atime_ns)
    assert store.read_bytes() == b"old keys"


@pytest.mark.parametrize("options", ["rw", "ro"])
def test_store_folder_that_one_node_does_not_share(lab, options):
    hosts = lab.cluster(3)
    shared = lab.folder / "shared"
    shared.mkdir()
    hosts[1].sh(f"mount -t tmpfs -o {options} none {shared}")
    Job(hosts).check("--init-method", f"file://{shared}/store").blames("file-store-not-shared", "gpu2")
    assert not list(shared.iterdir())


def check_store_with_second_node_tampered(lab, call, effect):
    tamper = ["strace", "-f", "-o", "/dev/null", "-e", f"trace={call}", "-e", f"inject={call}:{effect}"]
    url = f"file://{lab.folder}/store"
    doctors = [
        Doctor(host, "--init-method", url, env=rank_env(rank, 2), prefix=tamper if rank else [])
        for rank, host in enumerate(lab.cluster(2))
    ]
    return agreed(doctors)


@pytest.mark.unsanitized
def test_store_that_cannot_be_locked(lab):
    report = check_store_with_second_node_tampered(lab, "flock", "error=ENOSYS")
    assert "refuses locks" in report.blames("file-store-not-shared", "gpu2")["evidence"][0]


@pytest.mark.unsanitized
@pytest.mark.parametrize("call", ["?mkdir,mkdirat", "flock"])
def test_shared_store_that_one_node_is_slow_to_write_to(lab, call):
    check_store_with_second_node_tampered(lab, call, "delay_enter=1s:when=1").assert_passed()


def test_knocking_doctors_do_not_make_a_leftover_look_alive(lab):
    hosts = lab.cluster(3)
    occupy_port(hosts[0])
    hosts[0].firewall('iifname "eth0" tcp dport != 29500 tcp flags & (syn | ack) == syn drop')
    for rank in (1, 2):
        Doctor(hosts[rank], env=rank_env(rank, 3))
    wait_for(lambda: hosts[0].sh("ss -Htn state established sport = 29500").count("\n") == 2)
    report = Doctor(hosts[0], env=rank_env(0, 3), timeout=BRIEF).report()
    assert report.found("error") == [("port-in-use", ["gpu1"]), ("missing-ranks", [])]
    assert "leftover" in report.finding("port-in-use")["summary"]


def test_silent_first_address_of_the_master_only_delays_the_job(lab):
    hosts = lab.cluster(2)
    hosts[1].sh("ip address add fd07::2/64 dev eth0; ip neighbour add fd07::1 lladdr 02:00:00:00:00:01 dev eth0")
    hosts[1].resolve({"gpu1": "10.7.0.1", "old gpu1": "fd07::1"})

    Job(hosts, MASTER_ADDR="gpu1").check(timeout=BRIEF).blames("master-unreachable", "gpu2", severity="warning")


def test_rank_0_waits_for_the_others_although_its_own_view_of_the_name_is_stale(lab):
    hosts = lab.cluster(2)
    hosts[0].resolve({"head": "10.200.0.1"})
    hosts[1].resolve({"head": "10.7.0.1"})
    first = Doctor(hosts[0], env=rank_env(0, 2, MASTER_ADDR="head"))
    wait_for(lambda: "Waiting" in first.process.err)
    second = Doctor(hosts[1], env=rank_env(1, 2, MASTER_ADDR="head"))
    assert [nodes for _, nodes in agreed([first, second]).found("error")] == [["gpu1"]]


def test_firewall_that_stops_c10d_and_gloo_is_one_cause(lab):
    hosts = lab.cluster(3)
    block_ephemeral_ports(hosts[0], "reject with tcp reset")
    report = c10d(hosts, "gpu1")
    report.blames("port-blocked", "gpu1")
    assert report.stage("rendezvous")["status"] == report.stage("addresses")["status"] == "fail"


def test_a_plain_check_takes_another_port_and_says_what_has_the_usual_one(lab):
    host = lab.host("laptop")
    holder = occupy_port(host)
    report = agreed([Doctor(host)])
    assert report.found("error") == []
    finding = report.finding("port-in-use")
    assert f"pid {holder.pid} " in finding["evidence"][0]
    assert "Port 29501 is free" in finding["fix"]["text"]
