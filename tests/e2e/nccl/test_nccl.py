"""NCCL's settings and choice of interface, against NVIDIA's own libraries, which need no GPU for it."""

import json
import random
import re
import shutil
import sys
from pathlib import Path

import faults
import pytest
from doctor import BRIEF, Doctor, Job, agreed, slow
from gpus import CUDA, doubles

# It asks the library without the doctor's help.
ASK = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).ncclGetUniqueId(ctypes.create_string_buffer(128))"
NAMES = ["eth0", "eth1", "eth10", "ens3", "e", "ib0", "ibp1s0", "bond0", "wlan0"]
NAMES += ["docker0", "docker1", "virbr0", "br-abc", "veth1", "local0"]


@pytest.fixture
def host(lab):
    """A host with an /etc of its own, in which root's home is /etc/home."""
    host = lab.host("gpu1")
    host.etc = lab.folder / "etc"
    (host.etc / "home").mkdir(parents=True)
    shutil.copy("/etc/ld.so.cache", host.etc)
    (host.etc / "passwd").write_text("root:x:0:0::/etc/home:/bin/sh\n")
    (host.etc / "nsswitch.conf").write_text("passwd: files\nhosts: files\n")
    (host.etc / "hosts").write_text("127.0.0.1 localhost gpu1\n10.1.0.9 head\n")
    host.sh(f"mount --bind {host.etc} /etc")
    return host


def random_interfaces(chance):
    commands = ["ip -o link | grep -o '^[0-9]*: x[0-9]*' | while read -r _ name; do ip link del $name; done"]
    for number, name in enumerate(chance.sample(NAMES, chance.randrange(7))):
        commands += [
            f"ip link add x{number} type veth peer name {name}",
            f"ip link set x{number} addrgenmode none",
            f"ip link set {name} addrgenmode none",
        ]
        choices = [
            f"10.{number}.0.1/24",
            f"10.{number}.1.1/16",
            f"10.{number}.2.1/24 label {name}:1",
            f"fd00:{number}::1/64",
            f"fe80::{number + 1}/64",
        ]
        addresses = chance.sample(choices, chance.randrange(4))
        state = chance.choice(["running"] * 4 + ["no carrier", "down"])
        commands += [f"ip link set {name} up"] * (state != "down") + [f"ip link set x{number} up"] * (
            state == "running"
        )
        commands += [f"ip address add dev {name} {each} {'nodad' * (':' in each.split()[0])}" for each in addresses]
        if state == "running":  # the kernel takes a moment to say so
            commands += [f"timeout 20 sh -c 'until ip link show {name} | grep -q \"state UP\"; do :; done'"]
    return "\n".join(commands)


def random_settings(chance):
    entries = [*NAMES, "eth", "ib", "docker", "lo", "br-", "v", "", "eth1:5", "eth0:1", "=eth1", "nope", " eth0"]
    names = chance.choice(["", "", "", "^", "^", "=", "^=", "=^"]) + ",".join(
        chance.sample(entries, chance.randint(1, 6))
    )
    root = chance.choice(["10.0.0.9:5", "10.1.0.9:5", "head:5", "[fd00:1::9]:5", "10.9.9.9:5", "", "[fd00::9"])
    family = chance.choice(["AF_INET", "AF_INET6", "AF_INET6", "inet6"])
    settings = [("NCCL_SOCKET_IFNAME", names, 0.35), ("NCCL_SOCKET_FAMILY", family, 0.15), ("NCCL_COMM_ID", root, 0.04)]
    return {name: value for name, value, odds in settings if chance.random() < odds}


def random_conf(chance):
    forms = (
        ["{}={}\n"] * 6 + ["{}={}\r\n"] * 2 + ["export {}={}\n", "{} = {}\n", "#{}={}\n", '{}="{}"\n', "\ufeff{}={}\n"]
    )
    settings = [*random_settings(chance).items(), *random_settings(chance).items()] * (chance.random() < 0.5)
    return "".join(chance.choice(forms).format(name, value) for name, value in settings)


def librarys_choice(host, library, env):
    process = host.start(sys.executable, "-c", ASK, library, env={**env, "NCCL_DEBUG": "INFO"})
    assert process.wait() == 0, process.err
    found = re.search(r"Bootstrap ?: Using (\S+?(?::1(?=:10\.))?):([0-9a-f.:]+)(%\S+)?<", process.out)
    return found and {"interface": found[1], "address": found[2]}


@pytest.mark.parametrize("layouts", [20, slow(100)])
def test_the_prediction_equals_each_librarys_choice_on_random_layouts(lab, host, nccl_wheels, layouts):
    seen = {version: [] for version in nccl_wheels}
    for seed in range(layouts):
        chance = random.Random(seed)
        host.sh(random_interfaces(chance))
        for name in ("nccl.conf", "home/.nccl.conf", "named.conf", "../.nccl.conf"):
            (host.etc / name).write_bytes(random_conf(chance).encode())
        env = random_settings(chance) | ({"NCCL_CONF_FILE": "/etc/named.conf"} if chance.random() < 0.3 else {})
        flags = ["--rank=0", "--world-size=1", "--init-method=tcp://127.0.0.1:0", "--backend=mpi"]
        no_gloo = {"GLOO_SOCKET_IFNAME": "none"}  # which spares the rest of the check
        doctors = {v: Doctor(host, *flags, "--nccl-lib", path, env=env | no_gloo) for v, path in nccl_wheels.items()}
        for version, doctor in doctors.items():
            expected = librarys_choice(host, nccl_wheels[version], env)
            report = doctor.report()
            (view,) = report["facts"]["exam"]["nccl"]
            predicted = view["predicted"] and {
                **view["predicted"],
                "address": view["predicted"]["address"].split("%")[0],
            }
            case = f"seed {seed}, NCCL {version}, {json.dumps(view['settings'])}\n{host.sh('ip -br address')}"
            assert (predicted, report["nodes"][0]["nccl"], view["was_asked"]) == (expected, expected, True), case
            seen[version].append(json.dumps(expected))
    # The layouts must tell the versions apart, and reach many answers.
    assert len({tuple(answers) for answers in seen.values()}) >= (len(seen) if layouts == 100 else 2)
    assert layouts < 100 or all(5 < each.count("null") < 50 for each in seen.values())
    assert all(len(set(each)) > layouts / 5 and each.count("null") < layouts * 0.6 for each in seen.values())


def library_of(report):
    library = report["nodes"][0]["nccl_library"]
    return library["version"], library["source"]


def test_the_jobs_library_is_preferred(lab, nccl_wheels, torch_python):
    (host,) = lab.cluster(1)
    venv = lab.folder / "venv"
    (venv / "lib/python3.11").mkdir(parents=True)
    (venv / "lib/python3.11/site-packages").symlink_to(nccl_wheels["2.27.7"].parents[3])
    env = {"LD_LIBRARY_PATH": str(nccl_wheels["2.18.3"].parent)}
    assert library_of(Doctor(host, env=env).report()) == ("2.18.3", "system")
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        assert library_of(Doctor(host, env={**env, variable: str(venv)}).report()) == ("2.27.7", "environment")
    env |= {"VIRTUAL_ENV": str(venv), "PYTHONPATH": str(nccl_wheels["2.32.7"].parents[3])}
    assert library_of(Doctor(host, "--python", torch_python, env=env, timeout=60).report())[1] == "python"
    assert library_of(Doctor(host, "--nccl-lib", nccl_wheels["2.28.9"].parent, env=env).report()) == ("2.28.9", "flag")


@pytest.mark.parametrize("path", ["/no/libnccl.so.2", "/etc/hosts", CUDA])
def test_a_library_that_is_not_nccl_is_an_error(lab, path):
    report = Job(lab.cluster(1)).check("--nccl-lib", path)
    assert "can't be loaded" in report.blames("backend-unavailable", "gpu1")["summary"]
    assert report["nodes"][0]["nccl"] == {"interface": "eth0", "address": "10.7.0.1"}


def test_real_nccl_refuses_a_driver_that_is_too_old_for_it(lab, nccl_wheels):
    env = doubles("version=11040", LD_LIBRARY_PATH=str(CUDA.parent))
    report = Job(lab.cluster(1), **env).check("--nccl-lib", nccl_wheels["2.28.9"])
    assert "too old" in report.blames("gpu-driver", "gpu1")["summary"]


@pytest.fixture
def check(nccl_wheels):
    """Checks a job that asks for NCCL, and leaves out the error that there is no GPU."""

    def run(job, **options):
        for host, env in job.env.items():
            job.change(host, LD_LIBRARY_PATH=env.get("LD_LIBRARY_PATH", str(nccl_wheels["2.28.9"].parent)))
        report = job.check("--backend=nccl", **options)
        report["findings"].remove(report.finding("backend-unavailable"))
        return report

    return run


def assert_cured(check, job, report):
    assert not check(job.apply_fixes(report))["findings"]


def test_versions_that_differ(lab, check, nccl_wheels):
    hosts = lab.cluster(3)
    job = Job(hosts).change(hosts[1], LD_LIBRARY_PATH=str(nccl_wheels["2.27.7"].parent))
    finding = check(job).blames("nccl-version", "gpu2")
    assert finding["evidence"][0] == f"gpu2: 2.27.7 at {nccl_wheels['2.27.7']}"
    assert job.check().found("info") == [("nccl-version", ["gpu2"])]


@pytest.mark.parametrize(
    ("value", "code", "words"),
    [
        ("ib0", "interface-not-found", "matches none of"),
        ("10.7.0.3", "interface-not-found", "is an address"),
        ("=^lo", "interface-not-found", "^="),
        ('"eth0"', "interface-not-found", "stray"),
        ("^docker", "loopback-address", "must name lo too"),
    ],
)
def test_a_wrong_name_gets_a_proven_fix(lab, check, value, code, words):
    hosts = lab.cluster(3)
    job = Job(hosts).change(hosts[2], NCCL_SOCKET_IFNAME=value)
    report = check(job)
    assert words in report.blames(code, "gpu3")["evidence"][0]
    assert report.fix_for(hosts[2]) == {"NCCL_SOCKET_IFNAME": "eth0"}
    assert_cured(check, job, report)


def test_a_wrong_name_doesnt_fail_a_gloo_job(lab):
    report = Job(lab.cluster(2), NCCL_SOCKET_IFNAME="ib0").check()
    report.assert_passed()
    assert report.found("info") == [("interface-not-found", ["gpu1", "gpu2"])]
    assert [node["nccl"] for node in report["nodes"]] == [None, None]


def test_an_unshared_ib_interface_wins_by_default(lab, check):
    hosts = lab.cluster(3)
    hosts[1].plug("ib0", "storage", "10.9.0.2/24")
    hosts[1].plug("eth0.5", "other", "10.5.0.2/24")
    job = Job(hosts)
    report = check(job)
    assert "10.9.0.2 on gpu2's ib0" in report.blames("unreachable-address", "gpu2")["summary"]
    assert report.fix_for(hosts[1]) == {"NCCL_SOCKET_IFNAME": "=eth0"}
    assert_cured(check, job, report)


@pytest.mark.parametrize("addresses", [["172.18.0.1/16"], []])
def test_a_second_interface_that_may_carry_data_is_a_warning(lab, check, addresses):
    hosts = lab.cluster(2)
    hosts[1].plug("br-0123456789ab", "inside", *addresses)
    job = Job(hosts)
    report = check(job)
    report.blames("unreachable-address", "gpu2", severity="warning")
    assert_cured(check, job, report)


def test_families_may_differ_only_where_both_have_routes(lab, check):
    hosts = lab.cluster(3)
    hosts[2].sh("ip address add fd07::3/64 dev eth0")
    job = Job(hosts).change(hosts[2], NCCL_SOCKET_FAMILY="AF_INET6")
    report = check(job)
    report.blames("address-family-mismatch", "gpu3")
    for number in (1, 2):
        hosts[number - 1].sh(f"ip address add fd07::{number}/64 dev eth0")
    assert not check(job)["findings"]
    assert_cured(check, job, report)


def test_a_comm_id_on_another_network_is_unset(lab, check):
    hosts = lab.cluster(2)
    job = Job(hosts, NCCL_COMM_ID="10.99.0.1:4000")
    report = check(job)
    report.blames("interface-not-found", "gpu1", "gpu2")
    assert_cured(check, job, report)


def test_a_path_that_gloo_never_dials_breaks_nccl(lab, check):
    hosts = lab.cluster(2)
    faults.block_ephemeral_ports(hosts[1], "reject with tcp reset")
    report = check(Job(hosts))
    assert (report.found("error"), report.found("warning")) == ([("port-blocked", ["gpu2"])], [])


def test_one_fault_under_both_libraries_is_one_finding(lab, check):
    hosts = lab.cluster(3)
    faults.drop_large_frames(hosts, hosts[1])
    report = check(Job(hosts), timeout=BRIEF)
    assert "NCCL has the same fault" in report.blames("mtu-black-hole", "gpu2")["summary"]


def test_a_conf_file_from_windows_is_named_with_its_line(lab, check):
    conf = lab.folder / "nccl.conf"
    conf.write_bytes(b"# ours\r\nNCCL_SOCKET_IFNAME=eth0\r\nexport NCCL_IB_DISABLE=1\r\n")
    hosts = lab.cluster(2)
    report = check(Job(hosts).change(hosts[0], NCCL_CONF_FILE=str(conf), NCCL_P2P_DISABLE="true"))
    assert f'NCCL_SOCKET_IFNAME="eth0\\r" in {conf}:2 has stray' in report.finding("interface-not-found")["evidence"][0]
    assert [each["evidence"] for each in report["findings"] if each["code"] == "nccl-config"] == [
        [f'gpu1: {conf}:3: NCCL_IB_DISABLE is ignored, as NCCL doesn\'t understand "export"'],
        ['gpu1: NCCL_P2P_DISABLE="true" is not a number, and counts as 0'],
    ]


def test_other_variables_stay_out_of_the_report(lab):
    (lab.folder / "nccl.conf").write_text("NCCL_PLUGIN_KEY=secret\nexport NCCL_TOKEN=secret\nPASSWORD=secret\n")
    doctor = Doctor(lab.cluster(1)[0], env={"NCCL_CONF_FILE": "nccl.conf", "NCCL_OTHER": "secret"})
    agreed([doctor])
    assert "secret" not in Path(doctor.file).read_text()
