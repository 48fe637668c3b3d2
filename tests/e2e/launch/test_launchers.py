"""Starting under real Open MPI and torchrun with no flags, and with a PyTorchJob's variables."""

import json
import re

import faults
import pytest
from doctor import BINARY, BRIEF, Doctor, Report, agreed, fitness
from launchers import AS_USER, Ssh
from reporting import ROOT


def mpirun(lab, hosts, *words, where=None):
    ssh = Ssh(lab, hosts).serve(*hosts)
    saved = lab.new_file("json")
    process = (where or ssh.login).start(*AS_USER, "mpirun", "--bind-to", "none", *words, "--json", saved)
    code = process.wait()
    assert saved.exists(), process.err
    report = Report(json.loads(saved.read_text()), process.out + process.err)
    assert process.out.count(f"\n{report['verdict']}: ") == 1, report
    assert code == (report["verdict"] == "fail"), report
    return report


def ranks_started_by(lab, host, line, env=None):
    """What each process of a launch line is told."""
    (lab.folder / "train.py").write_text('echo "$RANK $WORLD_SIZE $LOCAL_RANK $MASTER_ADDR"')
    process = host.start(*AS_USER, "sh", "-c", line.replace("python train.py", f"sh {lab.folder}/train.py"), env=env)
    assert process.wait() == 0, process.err
    return sorted(process.out.splitlines())


def test_mpirun_on_a_machine_that_holds_no_rank(lab):
    hosts = lab.cluster(4)
    # Two hosts get no rank either, so only PMIx knows where rank 0 is.
    report = mpirun(lab, hosts, "--host", "gpu3:2,gpu2,gpu1,gpu4", "-np", 3, BINARY, "check")
    report.assert_passed()
    assert [(node["name"], node["ranks"]) for node in report["nodes"]] == [("gpu3", [0, 1]), ("gpu2", [2])]
    line = report["launch"][0]["line"]
    assert "mpirun -x MASTER_ADDR=gpu3" in line
    placed = line.replace("mpirun", "mpirun --host gpu3:2,gpu2")
    assert ranks_started_by(lab, lab.hosts[-1], placed) == ["0 3 0 gpu3", "1 3 1 gpu3", "2 3 0 gpu3"]


def test_tasks_of_mpirun_meet_when_given_ranks_for_each(lab):
    hosts = lab.cluster(2)
    report = mpirun(lab, hosts, "--host", "gpu1,gpu2", BINARY, "check", "--nproc-per-node", 2)
    report.assert_passed()
    assert [node["ranks"] for node in report["nodes"]] == [[0, 1], [2, 3]]
    assert "torchrun --nnodes=2 --nproc-per-node=2" in report["launch"][0]["line"]
    assert "--node-rank=$OMPI_COMM_WORLD_RANK" in report["launch"][0]["line"]


def test_tasks_meet_by_pmix_alone(lab):
    hosts = lab.cluster(2)
    report = mpirun(
        lab, hosts, "--host", "gpu2,gpu1", "env", "-u", "OMPI_COMM_WORLD_RANK", "NO_COLOR=1", BINARY, "check"
    )
    report.assert_passed()
    assert [node["name"] for node in report["nodes"]] == ["gpu2", "gpu1"]


def test_an_mpi_whose_pmix_the_loader_doesnt_find(lab):
    """As with an MPI in a prefix of its own, whose programs find their libraries by a run path."""
    hosts = lab.cluster(3)
    (lab.folder / "lib").mkdir()
    (lab.folder / "lib/libpmix.so.2").write_text("no library")
    hide = ["env", f"LD_LIBRARY_PATH={lab.folder}/lib"]
    mpirun(lab, hosts, "--host", "gpu2,gpu1,gpu3", "-np", 2, *hide, BINARY, "check").assert_passed()


def slurm_task(rank):
    step = {"NUM_TASKS": "2", "TASKS_PER_NODE": "1(x2)", "NODELIST": "gpu[1-2]", "ID": "0"}
    own = {"SLURM_PROCID": str(rank), "SLURM_NODEID": str(rank), "SLURM_LOCALID": "0", "SLURM_JOB_ID": "7"}
    return own | {f"SLURM_STEP_{name}": value for name, value in step.items()}


TASKS = {
    "Slurm": slurm_task,
    "MPICH": lambda rank: {"PMI_RANK": str(rank), "PMI_SIZE": "2", "MPI_LOCALRANKID": "0", "MPI_LOCALNRANKS": "1"},
    "PMI": lambda rank: {"PMI_RANK": str(rank), "PMI_SIZE": "2"},
    "Flux": lambda rank: {"FLUX_TASK_RANK": str(rank), "FLUX_JOB_SIZE": "2"},
    "PALS": lambda rank: {"PALS_RANKID": str(rank), "PALS_LOCAL_RANKID": "0", "PALS_LOCAL_SIZE": "1"},
}


@pytest.mark.parametrize(
    ("launcher", "flags"),
    [
        ("Slurm", "--nproc-per-node=2"),
        ("Slurm", "--nproc-per-node=2 --nnodes=2"),
        ("PMI", "--nproc-per-node=2 --master=gpu1"),
        ("Flux", "--nproc-per-node=2 --master-addr=gpu1"),
    ],
)
def test_tasks_are_one_group(lab, launcher, flags):
    words = ["--only=collective", *flags.split()]
    hosts = enumerate(lab.cluster(2))
    report = agreed([Doctor(host, *words, command="smoke", env=TASKS[launcher](rank)) for rank, host in hosts])
    assert fitness(report) == ("gpu1,gpu2", "", "")
    assert "4 ranks of 2 nodes" in report.stage("collective")["detail"]


@pytest.mark.parametrize(
    ("launcher", "flags", "verdict"),
    [
        ("Slurm", "--standalone", "incomplete"),
        ("Slurm", "--rank=0 --world-size=1 --master=localhost", "incomplete"),
        ("PALS", "", "incomplete"),
        ("PALS", "--nproc-per-node=2", "incomplete"),
        ("PMI", "", "fail"),
    ],
)
def test_a_task_that_cant_meet_the_others_neither_passes_nor_lists_good_hosts(lab, launcher, flags, verdict):
    (host,) = lab.cluster(1)
    env = TASKS[launcher](0)
    assert Doctor(host, *flags.split(), env=env, timeout=BRIEF).report()["verdict"] == verdict
    good = lab.folder / "good"
    good.write_text("gpu7\n")
    assert host.start(BINARY, "smoke", "--good-hosts", good, *flags.split(), env=env).wait() == 2
    assert good.read_text() == "gpu7\n"


@pytest.mark.parametrize(("launcher", "command"), [("Slurm", "srun"), ("MPICH", "mpiexec")])
def test_the_launch_line_gives_each_task_its_rank(lab, launcher, command):
    hosts = lab.cluster(2)
    report = agreed([Doctor(host, "--master=gpu1", env=TASKS[launcher](rank)) for rank, host in enumerate(hosts)])
    line = report["launch"][0]["line"]
    assert line.startswith(f"{command} sh -c "), line
    assert ranks_started_by(lab, hosts[1], line.removeprefix(command), TASKS[launcher](1)) == ["1 2 0 gpu1"]


def test_mpirun_with_a_fault_words_the_fix_for_it(lab):
    hosts = lab.cluster(3)
    faults.advertise_ipv6(hosts[2])
    report = mpirun(lab, hosts, "--host", "gpu1,gpu2,gpu3", BINARY, "smoke", "--only", "links", where=hosts[0])
    assert "pass the variable with -x" in report.blames("address-family-mismatch", "gpu3")["fix"]["text"]
    assert fitness(report) == ("gpu1,gpu2", "gpu3", "")


@pytest.mark.slow
def test_smoke_under_torchrun(lab, torch_python):
    hosts = lab.cluster(2)
    faults.shape_all(hosts)
    torchrun = [torch_python, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2", "--master-addr=gpu1"]
    prefixes = [[*torchrun, f"--node-rank={rank}", "--no-python"] for rank in range(2)]
    report = agreed([Doctor(h, command="smoke", prefix=p, timeout=60) for h, p in zip(hosts, prefixes, strict=True)])
    assert fitness(report) == ("gpu1,gpu2", "", "")
    assert len(report["train"]["ranks"]) == 4


@pytest.mark.parametrize("ranks_a_pod", [None, 2], ids=["older operator", "newer operator"])
def test_a_pytorchjobs_variables(lab, ranks_a_pod):
    hosts = lab.cluster(3)
    faults.shape_all(hosts)
    doctors = []
    for rank, host in enumerate(hosts):
        host.resolve({"job-master-0": hosts[0].address})
        env = {"MASTER_ADDR": "job-master-0", "MASTER_PORT": "23456", "RANK": str(rank)}
        env |= {"WORLD_SIZE": str(3 * (ranks_a_pod or 1)), "KUBERNETES_SERVICE_HOST": "10.7.0.250"}
        env["DDPDOCTOR_NODE_NAME"] = f"worker-{rank}"
        if ranks_a_pod:
            env |= {"PET_MASTER_ADDR": "job-master-0", "PET_MASTER_PORT": "23456", "PET_NODE_RANK": str(rank)}
            env |= {"PET_NNODES": "3", "PET_NPROC_PER_NODE": str(ranks_a_pod)}
        doctors.append(Doctor(host, "--only", "check,collective", command="smoke", env=env))
    report = agreed(doctors)
    report.assert_passed()
    assert fitness(report) == ("worker-0,worker-1,worker-2", "", "")
    assert f"{3 * (ranks_a_pod or 1)} ranks of 3 nodes" in report.stage("collective")["detail"]


def test_the_trainjob_example_with_the_trainers_variables(lab):
    hosts = lab.cluster(2)
    faults.shape_all(hosts)
    example = (ROOT / "examples/trainjob.yaml").read_text().replace('"', "")
    command, *flags = re.search(r"^ +command: \[ddpdoctor, (.*)]", example, re.MULTILINE)[1].split(", ")
    doctors = []
    for rank, host in enumerate(hosts):
        host.resolve({"job-node-0-0.job": hosts[0].address})
        env = {"PET_MASTER_ADDR": "job-node-0-0.job", "PET_MASTER_PORT": "29500", "PET_NODE_RANK": str(rank)}
        env |= {"PET_NNODES": "2", "PET_NPROC_PER_NODE": "2", "DDPDOCTOR_NODE_NAME": f"worker-{rank}"}
        doctors.append(Doctor(host, *flags, "--only", "check,collective", command=command, env=env))
    assert fitness(agreed(doctors)) == ("worker-0,worker-1", "", "")
