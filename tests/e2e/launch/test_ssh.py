"""Starting over a real sshd, from a machine that is no member."""

import os
import signal

import faults
import pytest
from doctor import BRIEF, Doctor, fitness
from installations import libraries_under, uninstall
from lab import wait_for
from launchers import AS_USER, Ssh, doctors_on


def start(ssh, *flags, **options):
    return Doctor(ssh.login, *flags, prefix=AS_USER, **options)


def cluster(lab, size):
    hosts = lab.cluster(size)
    return hosts, Ssh(lab, hosts).serve(*hosts)


def test_check_passes_the_jobs_variables_along(lab):
    hosts, ssh = cluster(lab, 3)
    faults.add_network(hosts, "ib0", "10.8.0")
    (lab.folder / ".bashrc").write_text("echo Welcome to the cluster\n")
    report = start(ssh, "--hosts", "gpu[1-2],tester@10.7.0.3", env={"GLOO_SOCKET_IFNAME": "ib0"}).report()
    report.assert_passed()
    assert [(node["name"], node["gloo"]["interface"]) for node in report["nodes"]] == [(h.name, "ib0") for h in hosts]
    assert "ssh's environment" in report.text
    wait_for(lambda: not doctors_on(hosts), 10)


def test_a_host_file_gives_the_ranks_of_a_sweep(lab):
    hosts, ssh = cluster(lab, 2)
    hosts[1].sh("ip address add fd07::2/64 dev eth0")
    hosts[0].sh("ip address add fd07::1/64 dev eth0")
    ssh.login.sh("ip address add fd07::99/64 dev eth0")
    listed = lab.new_file("txt")
    listed.write_bytes(b"\xef\xbb\xbf# rack 1\r\ngpu1 slots=2\r\n\r\n[fd07::2]:1\r\n")
    doctor = start(ssh, "--hostfile", listed, "-b", "1K", "-e", "4K", "-f", 2, command="bench")
    report = doctor.report()
    assert [node["ranks"] for node in report["nodes"]] == [[0, 1], [2]]
    assert len([line for line in doctor.process.out.splitlines() if " sum " in line and line[0] != "#"]) == 3


def test_train(lab):
    _, ssh = cluster(lab, 2)
    report = start(ssh, "--hosts", "gpu1,gpu2", command="train").report()
    report.assert_passed()
    assert report["train"]["replicas_identical"]


def test_the_users_configuration_names_hosts_and_a_jump_host(lab):
    hosts, ssh = cluster(lab, 3)
    for host in hosts[1:]:
        host.firewall("ip saddr 10.7.0.200 drop")
    ssh.configure("Host new-?\n  ProxyJump gpu1\nHost new-a\n  HostName gpu2\nHost new-b\n  HostName gpu3")
    report = start(ssh, "--hosts", "new-a,new-b", "--only", "links", command="smoke").report()
    assert fitness(report) == ("new-a,new-b", "", "")


def test_the_users_agent_is_asked(lab):
    _, ssh = cluster(lab, 1)
    key = (ssh.folder / "id_ed25519").rename(lab.folder / "elsewhere")
    start(ssh, "--hosts", "gpu1").report().blames("host-unreachable", "gpu1")
    with_agent = [*AS_USER, "ssh-agent", "sh", "-c", f'ssh-add {key} && exec "$@"', "sh"]
    Doctor(ssh.login, "--hosts", "gpu1", prefix=with_agent).report().assert_passed()


def test_hosts_that_cannot_be_reached_are_findings_and_the_rest_go_on(lab):
    hosts = lab.cluster(7)
    ssh = Ssh(lab, hosts).serve(*hosts[1:])
    hosts[2].firewall("tcp dport 2222 drop")
    uninstall(hosts[4])
    ssh.configure("Host gpu4\n  UserKnownHostsFile /dev/null\nHost gpu6\n  User stranger")
    good = lab.new_file("txt")
    flags = ["--hosts", "gpu[1-7],nowhere", "--only", "links,collective", "--good-hosts", good]
    report = start(ssh, *flags, command="smoke", timeout=5).report()
    nodes = [["gpu1", "gpu3", "nowhere"], ["gpu4"], ["gpu6"], ["gpu5"]]
    assert report.found("error") == [("host-unreachable", each) for each in nodes], report
    for finding, word in zip(report["findings"], ["reach", "host key", "prompt", "started"], strict=True):
        assert word in finding["summary"]
    assert good.read_text() == "gpu2\ngpu7\n" and report.stage("collective")["status"] == "pass"
    assert "--exclude=gpu[1,3],nowhere\n" in report.text and "Undetermined (3): gpu[4-6]" in report.text


@pytest.mark.parametrize("command", ["check", "bench", "train", "smoke"])
def test_no_host_at_all(lab, command):
    ssh = Ssh(lab, lab.cluster(2))
    report = start(ssh, "--hosts", "gpu[1-2]", "-v", "--emit-env", "fix.sh", command=command).report()
    report.blames("host-unreachable", "gpu1", "gpu2")
    assert (report["command"], report["nodes"]) == (command, [])


def test_a_host_that_cannot_reach_the_master_is_named(lab):
    hosts, ssh = cluster(lab, 3)
    hosts[0].firewall("ip saddr 10.7.0.3 drop")
    report = start(ssh, "--hosts", "gpu[1-3]", "--only", "links", command="smoke", timeout=BRIEF).report()
    assert any(line.startswith("gpu3: ") for line in report.blames("missing-ranks", "gpu3")["evidence"])
    assert fitness(report) == ("gpu1,gpu2", "gpu3", "")


def test_smoke_goes_on_where_nobody_reaches_the_first_host(lab):
    hosts, ssh = cluster(lab, 3)
    hosts[0].firewall("ip saddr { 10.7.0.2, 10.7.0.3 } drop")
    report = start(ssh, "--hosts", "gpu[1-3]", "--only", "links", command="smoke", timeout=BRIEF).report()
    report.blames("missing-ranks", "gpu1")
    assert fitness(report) == ("gpu2,gpu3", "gpu1", "")


def test_copy_brings_the_libraries_and_leaves_nothing(lab):
    hosts, ssh = cluster(lab, 2)
    uninstall(hosts[1])
    (lab.folder / ".bashrc").write_text("export TMPDIR=/var/tmp\n")
    doctor = start(ssh, "--hosts", "gpu1,gpu2", "--copy", "--idle", 2)
    wait_for(lambda: hosts[1].sh("find /var/tmp -name ddpdoctor"))
    assert hosts[1].sh("stat -c %a /var/tmp/ddpdoctor.*") == "700\n"
    doctor.report().assert_passed()
    assert hosts[1].sh("ls -A /var/tmp") == ""


@pytest.mark.unsanitized
def test_copy_prefers_the_hosts_own_libraries(lab):
    hosts, ssh = cluster(lab, 2)
    uninstall(hosts[0])
    uninstall(hosts[1], also="|libstdc")
    doctor = start(ssh, "--hosts", "gpu1,gpu2", "--copy", "--idle", 2)
    assert [libraries_under(host, "/tmp/ddpdoctor.") & {"libstdc++", "libibverbs"} for host in hosts] == [
        set(),
        {"libstdc++"},
    ]
    doctor.report().assert_passed()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_doctors_and_copies_end_with_the_starter(lab, number):
    hosts, ssh = cluster(lab, 2)
    uninstall(hosts[1])
    (lab.folder / ".bashrc").write_text("export TMPDIR=/var/tmp\n")
    doctor = start(ssh, "--hosts", "gpu1,gpu2", "--copy", "--idle", 100, env={"DDPDOCTOR_TOKEN": "sesame"})
    wait_for(lambda: all(h.sh("ss -Htn state established '( sport > 32767 and dport > 32767 )'") for h in hosts))
    assert not [line for line in doctors_on([ssh.login, *hosts]) if "sesame" in line or "token" in line]
    os.killpg(doctor.process.pid, number)
    assert doctor.process.wait() != 0
    wait_for(lambda: not doctors_on([ssh.login, *hosts]) and not hosts[1].sh("ls -A /var/tmp"), 20)


def test_a_doctor_without_the_fresh_token_is_turned_away(lab):
    hosts, ssh = cluster(lab, 3)
    hosts[0].firewall("ip saddr 10.7.0.2 drop")  # so that the group is still waiting
    env = {"DDPDOCTOR_TOKEN": "sesame"}
    doctor = start(ssh, "--hosts", "gpu1,gpu2", env=env, timeout=5)
    stranger = Doctor(hosts[2], "--master", "gpu1", "--nnodes", 2, env=env).report()
    assert stranger.found("error")[0][0] == "join-refused"
    assert "gpu3" not in [node["name"] for node in doctor.report()["nodes"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--hosts", "n[1-99999999999]"], "more than 4096 hosts"),
        (["--hosts=-oProxyCommand"], "not a host name"),
        (["--hosts", "gpu1", "--nnodes", "2"], "--nnodes doesn't go with"),
        (["--hostfile", "/dev/zero"], "larger than 4 MiB"),
        (["--copy"], "--copy needs"),
    ],
)
def test_bad_input(lab, flags, message):
    process = Doctor(lab.host("alone"), *flags).process
    assert process.wait() == 2 and message in process.err, process.err
