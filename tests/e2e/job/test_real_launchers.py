"""The verdict on a command against that very command, and the printed fix against it too."""

import subprocess
from pathlib import Path

import faults
import pytest
from doctor import Doctor, agreed, assert_nothing_left, slow, wait_for_listener
from launchers import AS_USER, Ssh

JOB = Path(__file__).parents[1] / "allreduce_job.py"
LIGHTNING_JOB = Path(__file__).with_name("lightning_job.py")
TIME_TO_FAIL = 45  # seconds; a sound job takes under a third of that


class OnEachNode:
    """A command that is run on every node. `flags` and `env` are by host."""

    script = (JOB,)

    def __init__(self, lab, variables):
        self.lab = lab
        self.hosts = lab.cluster(2)
        self.env = {host: dict(variables) for host in self.hosts}
        self.flags = {host: [] for host in self.hosts}

    def line(self, host):
        return [*self.launcher(self.hosts.index(host)), *self.flags[host], *self.script]

    def check(self):
        return agreed([Doctor(host, *self.line(host), env=env, timeout=30) for host, env in self.env.items()])

    def start(self):
        return [host.start(*self.line(host), env=env) for host, env in self.env.items()]

    def works(self):
        before = {pid for host in self.lab.hosts for pid in host.pids()}
        processes = self.start()
        try:
            return all(process.wait(TIME_TO_FAIL) == 0 for process in processes)
        except subprocess.TimeoutExpired:
            return False
        finally:
            self.lab.kill_all_but(before)

    def apply(self, fix):
        for host in self.hosts:
            self.env[host].update(fix["env"].get(host.name, {}))
            self.flags[host] += [f"{flag}={value}" for flag, value in fix["flags"].get(host.name, {}).items()]


class Torchrun(OnEachNode):
    def launcher(self, rank):
        return ["torchrun", "--nnodes=2", f"--node-rank={rank}", "--master-addr=gpu1"]

    def misnumber(self):
        self.flags[self.hosts[1]].append("--node-rank=0")


class Accelerate(OnEachNode):
    def __init__(self, lab, variables):
        super().__init__(lab, variables)
        file = lab.folder / ".cache/huggingface/accelerate/default_config.yaml"
        file.parent.mkdir(parents=True)
        file.write_text(
            "distributed_type: MULTI_GPU\nnum_machines: 2\nnum_processes: 2\nmachine_rank: 0\n"
            "main_process_ip: 10.7.0.1\nmain_process_port: 29500\nrdzv_backend: static\nsame_network: true\n"
        )
        self.flags[self.hosts[1]] = ["--machine_rank", "1"]

    def launcher(self, _):
        return ["accelerate", "launch"]

    def misnumber(self):
        self.flags[self.hosts[1]] = []


class Lightning(OnEachNode):
    script = (LIGHTNING_JOB, 2)

    def __init__(self, lab, variables):
        super().__init__(lab, variables)
        for rank, host in enumerate(self.hosts):
            self.env[host].update(MASTER_ADDR="gpu1", MASTER_PORT="29500", NODE_RANK=str(rank), WORLD_SIZE="2")

    def launcher(self, _):
        return ["python"]

    def misnumber(self):
        self.env[self.hosts[1]]["NODE_RANK"] = "0"


class DeepSpeed(OnEachNode):
    """It is run on the login machine alone."""

    def __init__(self, lab, variables):
        super().__init__(lab, variables)
        self.login = Ssh(lab, self.hosts).serve(*self.hosts).login
        self.variables = variables
        self.words = ["deepspeed", "--hostfile", "hostfile"]
        (lab.folder / "hostfile").write_text("gpu1 slots=1\ngpu2 slots=1\n")

    def check(self):
        return Doctor(self.login, *self.words, JOB, env=self.variables, prefix=AS_USER, timeout=30).report()

    def start(self):
        return [self.login.start(*AS_USER, *self.words, JOB, env=self.variables)]

    def apply(self, fix):
        self.words += [f"{flag}={value}" for flag, value in fix["flags"].get("gpu2", {}).items()]
        for name, value in fix["env"].get("gpu2", {}).items():
            Path(fix["env_file"]).write_text(f"{name}={value}\n")


class AccelerateWithDeepSpeed(DeepSpeed):
    def __init__(self, lab, variables):
        super().__init__(lab, variables)
        self.words = ["accelerate", "launch", "--config_file", "cluster.yaml"]
        (lab.folder / "cluster.yaml").write_text(
            "distributed_type: DEEPSPEED\nnum_machines: 2\nnum_processes: 2\n"
            "deepspeed_config:\n  deepspeed_hostfile: hostfile\n  deepspeed_multinode_launcher: pdsh\n"
        )


def loopback_name(job):
    for host in job.hosts:
        host.resolve({host.name: "127.0.1.1"})
    # An export on the login machine never gets to the ranks.
    if type(job) is DeepSpeed:
        job.variables = {**job.variables, "GLOO_SOCKET_IFNAME": "eth0"}
    return "loopback-address"


def taken_port(job):
    job.hosts[0].start("python3", "-c", "import socket, time; s = socket.create_server(('', 29500)); time.sleep(600)")
    wait_for_listener(job.hosts[0], 29500)
    return "port-in-use"


def one_number_twice(job):
    job.misnumber()
    return "duplicate-rank"


def bridge_comes_first(job):
    """DeepSpeed takes the first address that `hostname -I` lists."""
    job.hosts[0].sh("ip address flush dev eth0; ip address add 172.17.0.1/16 dev eth0")
    job.hosts[0].sh("ip address add 10.7.0.1/24 dev eth0")
    return "master-unreachable"


@pytest.mark.parametrize(
    "kind", [Torchrun, slow(Accelerate), slow(Lightning), DeepSpeed, slow(AccelerateWithDeepSpeed)]
)
def test_a_sound_job_is_shown_to_work(lab, launchers, kind):
    job = kind(lab, launchers)
    files = set(lab.folder.rglob("*"))
    report = job.check()
    report.assert_passed()
    assert report["summary"].startswith("shown to work") and "2 ranks" in report.stage("rehearsal")["detail"]
    assert {path.suffix for path in set(lab.folder.rglob("*")) - files} == {".json", ".out", ".err"}
    if isinstance(job, DeepSpeed):
        assert [host.sh("ss -Hltn not sport = 2222") for host in job.hosts] == ["", ""]
    else:
        assert_nothing_left(job.hosts)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Torchrun, Accelerate, Lightning, DeepSpeed, AccelerateWithDeepSpeed])
def test_those_jobs_are_sound(lab, launchers, kind):
    assert kind(lab, launchers).works()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        *(
            (kind, fault)
            for kind in (Torchrun, Accelerate, Lightning, DeepSpeed)
            for fault in (loopback_name, taken_port)
        ),
        *((kind, one_number_twice) for kind in (Torchrun, Accelerate, Lightning)),
        (DeepSpeed, bridge_comes_first),
        (AccelerateWithDeepSpeed, taken_port),
    ],
)
def test_the_verdict_agrees_with_the_job_and_the_fix_cures_it(lab, launchers, kind, fault):
    job = kind(lab, launchers)
    code = fault(job)
    report = job.check()
    assert [each[0] for each in report.found("error")] == [code], report
    assert not job.works()
    fix = report.finding(code)["fix"]
    assert "ran an allreduce" in fix["tried"], report
    job.apply(fix)
    assert job.works()


def test_a_shared_configuration_of_accelerates(lab, launchers):
    job = Accelerate(lab, launchers)
    job.misnumber()
    faults.advertise_ipv6(job.hosts[1])
    report = job.check()
    fix = report.finding("duplicate-rank")["fix"]
    assert fix["flags"] == {"gpu2": {"--machine_rank": "1"}} and "default_config.yaml" in fix["text"]
    assert report.stage("rehearsal")["detail"].startswith("with the fixes below, accelerate ran")
