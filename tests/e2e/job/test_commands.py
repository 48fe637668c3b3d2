"""Reading each launcher's command and files."""

import json
import shlex
import shutil
from pathlib import Path

import faults
import pytest
from doctor import BINARY, BRIEF, Doctor, Job, agreed
from gpus import doubles
from jobs import Nodes
from launchers import AS_USER, Ssh

CONFIGURATION = """\
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
downcast_bf16: 'no'
machine_rank: 0
main_process_ip: 10.7.0.1
main_process_port: 29411
num_machines: 2
num_processes: 5
rdzv_backend: c10d
tpu_env: []
"""


@pytest.fixture
def env(lab, launchers):
    (lab.folder / "train.py").write_text("import torch\n")
    return launchers


def check_on_each(hosts, line, env, **options):
    doctors = [
        Doctor(h, "--no-rehearsal", *shlex.split(line.format(n)), env=env, **options) for n, h in enumerate(hosts)
    ]
    return agreed(doctors)


def group_of(report):
    launch = report["facts"]["roster"][0]["launch"]
    return launch["host"]["value"], launch["port"]["value"], [node["ranks"] for node in report["nodes"]]


@pytest.mark.parametrize(
    "launcher",
    [
        "torchrun",
        "-- python -u -W ignore -m torch.distributed.run",
        "A=1 env -u B C=2 python3.11 -Bum torch.distributed.launch --use_env",
        "uv run --no-project torchrun",
    ],
)
def test_the_ways_to_torchrun(lab, env, launcher):
    flags = "--nnodes 2 --nproc_per_node=2 --node-rank {} --master_addr gpu1 --master-port=29411 --tee 3"
    report = check_on_each(lab.cluster(2), f"{launcher} {flags} train.py --nnodes 7", env)
    report.assert_passed()
    assert group_of(report) == ("gpu1", 29411, [[0, 1], [2, 3]])


def test_the_commands_own_variable_is_tested_and_the_fix_says_where_it_is(lab, env):
    report = check_on_each(lab.cluster(1), "env GLOO_SOCKET_IFNAME=ib9 torchrun --nproc-per-node=2 train.py", env)
    assert "The command itself sets GLOO_SOCKET_IFNAME" in report.blames("interface-not-found", "gpu1")["fix"]["text"]


def test_conda_run_gives_the_interpreter(lab, env, torch_python):
    prefix = Path(torch_python).parents[1]
    if not (prefix / "conda-meta").exists() or not shutil.which("micromamba"):
        pytest.skip("PyTorch is in no environment of conda's")
    report = check_on_each(lab.cluster(1), f"{shutil.which('micromamba')} run -p {prefix} torchrun train.py", {})
    report.assert_passed()
    assert report["nodes"][0]["environment"]["interpreter"].startswith(str(prefix))


def test_uv_is_kept_from_installing(lab, env):
    (lab.folder / "pyproject.toml").write_text('[project]\nname = "job"\nversion = "1"\ndependencies = ["torch"]\n')
    report = check_on_each(lab.cluster(1), "uv run train.py", env)
    assert report["verdict"] == "incomplete" and "uv sync" in report.text
    assert not (lab.folder / ".venv").exists() and not (lab.folder / "uv.lock").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", CONFIGURATION.encode()),
        ("a.yaml", b"\xef\xbb\xbf" + CONFIGURATION.replace("\n", " # note\r\n").encode()),
        ("a.yml", ("---\n" + CONFIGURATION.replace("10.7.0.1", '"10.7.0.1"').strip()).encode()),
        ("a.json", json.dumps(dict(line.split(": ") for line in CONFIGURATION.splitlines()), indent="\t").encode()),
    ],
    ids=["clean", "from Windows", "quoted", "JSON"],
)
def test_accelerates_configuration(lab, env, name, content):
    (lab.folder / name).write_bytes(content)
    report = check_on_each(lab.cluster(2), f"accelerate launch --config-file {name} --machine_rank={{}} train.py", env)
    report.assert_passed()
    # It rounds the ranks down, and takes the rendezvous back end only from its flag.
    assert group_of(report) == ("10.7.0.1", 29411, [[0, 1], [2, 3]])
    assert report["facts"]["roster"][0]["launch"]["launcher"] == "torchrun_static"


def test_accelerate_on_any_free_port(lab, env):
    line = "accelerate launch --multi_gpu --num_machines 2 --num_processes 2 --machine_rank {} --main_process_ip gpu1"
    report = check_on_each(lab.cluster(2), line + " --main_process_port 0 train.py", env)
    fix = report.blames("invalid-init-method", "gpu1", "gpu2")["fix"]
    assert fix["flags"]["gpu2"] == {"--main_process_port": "29500"}


def test_accelerate_that_starts_no_group_doesnt_pass(lab, env):
    report = check_on_each(lab.cluster(1), "accelerate launch --num_machines 2 --num_processes 2 train.py", env)
    assert report["verdict"] == "incomplete" and "--multi_gpu" in report.text


class Fleet:
    def __init__(self, lab, env, hostfile=b"gpu1 slots=2\ngpu2 slots=2\ngpu3 slots=2\n"):
        self.hosts = lab.cluster(3)
        self.login = Ssh(lab, self.hosts).serve(*self.hosts).login
        self.env = env
        (lab.folder / "hosts").write_bytes(hostfile)

    def check(self, flags="", **options):
        line = f"--no-rehearsal deepspeed -H hosts {flags} train.py"
        return Doctor(self.login, *line.split(), env=self.env, prefix=AS_USER, **options).report()


@pytest.mark.parametrize(
    ("flags", "group"),
    [
        ("--include gpu3:1@gpu2", ("10.7.0.2", 29500, [[0, 1], [2]])),
        ("-e gpu1:0@gpu2 --master_port=29411", ("10.7.0.1", 29411, [[0], [1, 2]])),
        ("--num_nodes 2 --num_gpu 1 --master_addr gpu1", ("gpu1", 29500, [[0], [1]])),
    ],
)
def test_deepspeeds_choice_of_hosts(lab, env, flags, group):
    report = Fleet(lab, env, b"# all\r\ngpu1 slots=2\r\n\r\n  gpu2\tslots=2 # new\r\ngpu3 slots=2").check(flags)
    report.assert_passed()
    assert group_of(report) == group


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("hosts", b"\xef\xbb\xbfgpu1 slots=1\ngpu2 slots=1\n", "byte-order mark"),
        ("hosts", b"gpu1 slots=1\ngpu2\n", "line 2"),
        (".deepspeed_env", b"A=1\n\n", "a blank line in line 2"),
        (".deepspeed_env", b"# A=1\n", "a comment in line 1"),
        (".deepspeed_env", b'A="a (b)"\n', "the shell can't read"),
    ],
)
def test_a_file_that_deepspeed_cant_read_is_named_and_the_hosts_are_still_tested(lab, env, name, content, words):
    fleet = Fleet(lab, env, b"gpu1 slots=1\ngpu2 slots=1\n")
    (lab.folder / name).write_bytes(content)
    report = fleet.check()
    assert words in report.blames("invalid-file")["summary"]
    assert "2 ranks" in report.stage("collectives")["detail"]


def test_only_deepspeed_env_reaches_the_ranks(lab, env):
    fleet = Fleet(lab, {**env, "GLOO_SOCKET_IFNAME": "eth0"})
    faults.advertise_ipv6(fleet.hosts[1])
    report = fleet.check()
    fix = report.blames("address-family-mismatch", "gpu2")["fix"]
    assert fix["tried"] and list(fix["env"]) == ["gpu1", "gpu2", "gpu3"]
    assert fix["env_file"] == f"{lab.folder}/.deepspeed_env" and "put the line GLOO_SOCKET_IFNAME=eth0" in report.text
    Path(fix["env_file"]).write_bytes(b'CARD=eth\r\nGLOO_SOCKET_IFNAME = "${CARD}0"\r\n')
    fleet.check().assert_passed()


def test_under_accelerate_an_export_wins_over_deepspeed_env(lab, env):
    fleet = Fleet(lab, {**env, "GLOO_SOCKET_IFNAME": "eth0"})
    (lab.folder / ".deepspeed_env").write_text("GLOO_SOCKET_IFNAME=stale0\n")
    line = "--use_deepspeed --deepspeed_hostfile hosts --num_machines 3 --num_processes 3 train.py"
    doctor = Doctor(fleet.login, "--no-rehearsal", "accelerate", "launch", *line.split(), env=fleet.env, prefix=AS_USER)
    doctor.report().assert_passed()


@pytest.mark.slow
def test_accelerate_is_asked_about_its_flags_where_no_rehearsal_starts_it(lab, env):
    line = "--use_deepspeed --deepspeed_hostfile hosts --num_machines 3 --num_processes 3 --mixed_precison no train.py"
    process = Fleet(lab, env).login.start(*AS_USER, BINARY, "check", "accelerate", "launch", *line.split(), env=env)
    assert process.wait(60) == 2 and "unrecognized arguments: --mixed_precison" in process.err


@pytest.mark.parametrize(("name", "verdict"), [("a(v2)", "fail"), ("a;b", "fail"), ("'a(v2)'", "pass")])
def test_an_argument_that_pdsh_hands_to_a_shell(lab, env, name, verdict):
    assert Fleet(lab, env).check(f"train.py --name {name}")["verdict"] == verdict


def test_accelerate_with_deepspeed_finds_modules_in_the_working_folder(lab, env):
    (lab.folder / "scripts").mkdir()
    (lab.folder / "scripts/fit.py").write_text("import train\n")
    hosts = lab.cluster(1)
    check_on_each(hosts, "accelerate launch --use_deepspeed --num_processes 2 scripts/fit.py", env).assert_passed()
    assert (
        "lacks train"
        in check_on_each(hosts, "accelerate launch --multi_gpu --num_processes 2 scripts/fit.py", env).text
    )


def test_accelerate_counts_the_gpus_before_it_chooses_some(lab, env):
    report = check_on_each(
        lab.cluster(1),
        "--backend gloo --device cuda accelerate launch --gpu_ids 0,1 train.py",
        {**doubles("gpus=4"), **env},
    )
    assert ("gpu-assignment", ["gpu1"]) in report.found("error") + report.found("warning") and group_of(report)[2] == [
        [0, 1, 2, 3]
    ]


def test_a_master_that_only_deepspeed_would_choose(lab, env):
    fleet = Fleet(lab, env)
    fleet.hosts[0].sh("ip address flush dev eth0; for a in 172.17.0.1 10.7.0.1; do ip address add $a/24 dev eth0; done")
    report = fleet.check(timeout=BRIEF)
    assert report["findings"][0]["fix"]["flags"]["gpu2"] == {"--master_addr": "10.7.0.1"}, report


def test_deepspeed_without_its_host_file_runs_alone(lab, env):
    report = check_on_each(lab.cluster(1), "deepspeed --hostfile hots --num_gpus 2 train.py", env)
    assert "this machine alone" in report.blames("path-missing", "gpu1", severity="warning")["summary"]
    assert group_of(report) == ("127.0.0.1", 29500, [[0, 1]])


def by_node_rank(hosts, **variables):
    job = Job(hosts, RANK=None, **{"WORLD_SIZE": None, **variables})
    for rank, host in enumerate(hosts):
        job.change(host, NODE_RANK=str(rank))
    return job


@pytest.mark.parametrize("world_size", ["2", "4", None])
def test_node_rank_without_rank_is_no_fault(lab, world_size):
    report = by_node_rank(lab.cluster(2), WORLD_SIZE=world_size).check(timeout=BRIEF)
    report.assert_passed()
    assert ("no count was given" in report["summary"]) == (world_size != "2")
    assert report["launch"][1]["line"].startswith("NODE_RANK=1 MASTER_ADDR=")


def test_a_node_that_may_be_missing(lab):
    hosts = lab.cluster(2)
    assert by_node_rank(hosts, WORLD_SIZE="3").check(timeout=BRIEF)["verdict"] == "incomplete"
    report = by_node_rank(hosts).change(hosts[1], NODE_RANK="2").check(timeout=BRIEF)
    assert "node rank 1 is missing" in report.blames("missing-ranks")["summary"]


def test_the_scripts_own_counts(lab):
    nodes = Nodes(lab, 2)
    nodes.job = by_node_rank(nodes.hosts, PYTHONPATH="own/lib")
    report = nodes.check("fit", "--trainer.num_nodes=2", "--trainer.devices", "[0, 3]")
    report.assert_passed()
    assert group_of(report)[2] == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("python train.py --dist-url tcp://gpu9:23456 --world-size 2 --rank 0", "incomplete"),
        ("python train.py --world_size=2 --rank=1", "incomplete"),
        ("python train.py --dist-url tcp://127.0.0.1:23456 --world-size 1 --rank 0", "pass"),
        ("python train.py --dist-url env:// --rank 8", "pass"),
        ("SLURM_NTASKS_PER_NODE=1 python train.py --devices 2", "incomplete"),
    ],
)
def test_a_script_whose_own_flags_say_who_takes_part(lab, env, line, verdict):
    assert check_on_each(lab.cluster(1), line, env)["verdict"] == verdict


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("bash train.sh", "Edit that script and put ddpdoctor before"),
        ("KEY=1 bash train.sh", 'how "bash" starts'),
        ("./launch.sh --nodes 2", "Edit that script and put ddpdoctor before"),
        ("srun -N2 torchrun --nnodes=2 a.py --key secret", "Run: srun -N2 ddpdoctor check torchrun --nnodes=2 a.py\n"),
        ("env A=1 mpirun -np 4 python a.py", "Run: env A=1 mpirun -np 4 ddpdoctor check python a.py\n"),
        (
            "apptainer exec x.sif accelerate launch a.py",
            "Run: apptainer exec x.sif ddpdoctor check accelerate launch a.py\n",
        ),
        ("'torchrun --nnodes=2 a.py'", "Run: ddpdoctor check torchrun --nnodes=2 a.py\n"),
        ("horovodrun -np 2 python a.py", "--master HOST --nnodes N"),
        ("torchrun --no-python apptainer exec x.sif python a.py", "can't see what"),
        ("torchrun --timeout 5 a.py", "the doctor's own go before it"),
        ("torchrun --nnodes=2", "names no script"),
        ("--nnodes 2 torchrun a.py", "--nnodes doesn't go with torchrun"),
        ("--hosts a,b accelerate launch a.py", "don't go with accelerate"),
        ("python -c pass", "name a script"),
        ("uv run --with torch a.py", "can't follow uv's --with"),
        ("accelerate config", "only `accelerate launch`"),
        ("accelerate launch --config_file absent.yaml a.py", "No such file"),
        ("accelerate launch --multi_gpu --num_processes 2 --num_machines 2 a.py", "needs --main_process_ip"),
        ("deepspeed --num-gpus 2 a.py", "did you mean --num_gpus"),
        ("deepspeed --num_nodes 2 a.py", "no host file"),
        ("deepspeed -H hosts --include n3 a.py", "not among DeepSpeed's hosts"),
        ("deepspeed -H hosts --include n1 --num_gpus 1 a.py", "no two of these"),
        ("deepspeed -H hosts --launcher openmpi a.py", "Run: ddpdoctor check --hostfile FILE python a.py"),
    ],
)
def test_a_command_that_cant_be_followed_is_refused_with_its_cure(lab, line, words):
    (lab.folder / "hosts").write_text("n1 slots=1\nn2 slots=1\n")
    process = lab.host("laptop").start(BINARY, "check", *shlex.split(line))
    assert (process.wait(), process.out) == (2, "")
    assert words in process.err
