"""Job settings that PyTorch would reject, or hang on."""

import shlex

import pytest
from doctor import BINARY, BRIEF, Doctor, Job, agreed, rank_env
from faults import advertise_ipv6


def test_misspelt_variable(lab):
    hosts = lab.cluster(3)
    job = Job(hosts).change(hosts[1], MASTER_ADDR=None, MASTER_ADRR="10.7.0.1")
    report = job.check()
    assert "MASTER_ADRR" in report.blames("launch-variable-missing", "gpu2")["summary"]
    job.assert_cured_by(report)


def test_unset_rank(lab):
    hosts = lab.cluster(3)
    job = Job(hosts).change(hosts[2], RANK=None)
    report = job.check()
    assert report.blames("launch-variable-missing", "gpu3")["fix"]["env"] == {"gpu3": {"RANK": "2"}}
    job.assert_cured_by(report)


def test_malformed_url(lab):
    report = Job(lab.cluster(2)).check("--init-method", "env//")
    assert report.blames("invalid-init-method", "gpu1", "gpu2")["fix"]["flags"]["gpu1"] == {"--init-method": "env://"}


def test_absent_rank_is_named_while_waiting_and_in_the_report(lab):
    hosts = lab.cluster(3)
    report = agreed([Doctor(host, env=rank_env(r, 4), timeout=BRIEF) for host, r in zip(hosts, (0, 1, 3), strict=True)])
    assert "rank 2 is missing" in report.blames("missing-ranks")["summary"]
    assert "Waiting for rank 2" in report.text


def test_duplicate_rank(lab):
    hosts = lab.cluster(4)
    job = Job(hosts).change(hosts[3], RANK="1")
    report = job.check()
    report.blames("duplicate-rank", "gpu2", "gpu4")
    job.assert_cured_by(report)


def test_ranks_counted_from_one(lab):
    hosts = lab.cluster(3)
    job = Job(hosts)
    for rank, host in enumerate(hosts, 1):
        job.change(host, RANK=str(rank))
    report = job.check()
    report.blames("rank-out-of-range", "gpu3")
    job.assert_cured_by(report)


def test_disagreeing_world_size_blames_the_minority_even_if_it_is_rank_zero(lab):
    hosts = lab.cluster(3)
    job = Job(hosts).change(hosts[0], WORLD_SIZE="8")
    report = job.check()
    report.blames("world-size-mismatch", "gpu1")
    job.assert_cured_by(report)


def test_variables_from_a_crlf_file_show_their_carriage_returns(lab):
    hosts = lab.cluster(2)
    job = Job(hosts).change(hosts[1], MASTER_ADDR="10.7.0.1\r", RANK="1\r")
    report = job.check()
    assert r'"10.7.0.1\r"' in report.blames("master-unresolved", "gpu2")["summary"]
    assert report.found("info") == [("stray-characters", ["gpu2"])]
    job.assert_cured_by(report)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--backend", "tcp"], "backend-unavailable", "removed"),
        (["--backend", "glooo"], "backend-unavailable", "did you mean gloo"),
        (["--backend", "nccl"], "backend-unavailable", "GPU"),
        (["--backend", "cpu:gloo,cuda:nccl"], "backend-unavailable", "GPU"),
        (["--backend", "cpu:gloo,cuda:nccl", "--device", "cpu"], "backend-unavailable", "initializes every back end"),
        (["--backend", "cpu:gloo,nccl"], "backend-unavailable", "not a pair"),
        (["--backend", "nccl", "--device", "cpu"], "tensor-unsupported", "CPU tensors"),
    ],
)
def test_unusable_back_end(lab, flags, code, words):
    report = Job(lab.cluster(2), CUDA_VISIBLE_DEVICES="").check(*flags)
    assert words in report.blames(code, "gpu1", "gpu2")["summary"]


def test_faults_of_three_kinds_in_one_run(lab):
    hosts = lab.cluster(4)
    advertise_ipv6(hosts[2])
    hosts[0].firewall('iifname "eth0" tcp dport 29500 reject with tcp reset')
    job = Job(hosts).change(hosts[3], RANK="7")
    report = job.check()
    assert report.found("error") == [
        ("rank-out-of-range", ["gpu4"]),
        ("port-blocked", ["gpu1"]),
        ("address-family-mismatch", ["gpu3"]),
    ]
    job.assert_cured_by(report)


def test_rank_both_in_the_url_and_as_an_argument(lab):
    url = "tcp://10.7.0.1:29500?world_size=2"
    doctors = [
        Doctor(host, "--init-method", url, "--rank", rank, "--world-size", 2)
        for rank, host in enumerate(lab.cluster(2))
    ]
    fix = agreed(doctors).blames("invalid-init-method", "gpu1", "gpu2")["fix"]
    assert fix["flags"]["gpu1"] == {"--init-method": "tcp://10.7.0.1:29500"}


def test_c10d_beside_static_is_one_finding(lab):
    hosts = lab.cluster(3)
    c10d = ["--nnodes=3", "--rdzv-backend=c10d", "--rdzv-endpoint=gpu1:29500", "--rdzv-id=7"]
    doctors = [Doctor(host, *c10d) for host in hosts[:2]]
    doctors.append(Doctor(hosts[2], "--nnodes=3", "--node-rank=2", "--master-addr=gpu1"))
    agreed(doctors).blames("invalid-init-method", "gpu3")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("bench torchrun --nnodes=2 train.py --key secret", "Run: ddpdoctor bench --nnodes=2 train.py\n"),
        ("smoke -- /venv/bin/torchrun --nnodes=2 train.py", "Run: ddpdoctor smoke --nnodes=2 train.py\n"),
        ("smoke 'torchrun --nnodes=2 train.py'", "Run: ddpdoctor smoke --nnodes=2 train.py\n"),
        ("smoke python3 -u -m torch.distributed.run --nnodes=2 a.py", "Run: ddpdoctor smoke --nnodes=2 a.py\n"),
        ("check -m torch.distributed.launch --nnodes=2 a.py", "Run: ddpdoctor check --nnodes=2 a.py\n"),
        ("train uv run torchrun --nnodes=2 a.py", "Run: uv run ddpdoctor train --nnodes=2 a.py\n"),
        (
            "check A=1 my-wrapper torchrun --nnodes=2 a.py",
            "Run: A=1 my-wrapper ddpdoctor check torchrun --nnodes=2 a.py\n",
        ),
        ("bench srun -N2 python a.py", "Run: srun -N2 ddpdoctor bench\n"),
        ("ps mpirun.openmpi -np 4 python a.py", "Run: mpirun.openmpi -np 4 ddpdoctor ps\n"),
        ("smoke --nproc-per-node 2 accelerate launch a.py", "--master HOST --nnodes N"),
        ("train env A=1 deepspeed --num_nodes 2 a.py", "--master HOST --nnodes N"),
        ("check --use_env a.py", "torchrun refuses it"),
        ("check --rdzv-backend=c10d --rdzv-endpoint=fd07::1", "[fd07::1]:PORT"),
        ("check --rdzv-backend=c10d --rdzv-conf join_timeout=10m", "join_timeout must be whole seconds"),
    ],
)
def test_a_line_that_cant_be_followed_is_refused_with_its_cure(lab, line, words):
    process = lab.host("laptop").start(BINARY, *shlex.split(line))
    assert (process.wait(), process.out) == (2, "")
    assert words in process.err


@pytest.mark.parametrize(
    ("line", "env", "verdict"),
    [
        ("--standalone bash launch.sh", {}, "incomplete"),
        ("--nproc-per-node 1 \N{EN DASH}nnodes 2 train.py", {}, "incomplete"),
        ("--nproc-per-node 1 gpu2 --nnodes 2 train.py", {}, "incomplete"),
        ("--nproc-per-node 1 GLOO_SOCKET_IFNAME=eth9 train.py", {}, "incomplete"),
        ("--nproc-per-node 1 trainer --lr 1", {}, "pass"),
        ("--nproc-per-node=xpu", {}, "incomplete"),
        ("", {"GLOO_DEVICE_TRANSPORT": "TCP_TLS"}, "incomplete"),
        ("", {"GLOO_DEVICE_TRANSPORT": ""}, "fail"),
        ("", {"GLOO_DEVICE_TRANSPORT": "UV"}, "fail"),
        ("--nnodes=1", {"PET_NODE_RANK": ""}, "fail"),
        ("--nnode=1 --max-restarts=3 train.py --launcher torchrun", {"GLOO_DEVICE_TRANSPORT": "LINUX"}, "pass"),
        ("--standalone --no-python bash worker.sh", {"NCCL_ALGO": "Ring"}, "pass"),
        ("-m package.train --strategy deepspeed", {}, "pass"),
        ("--max-restarts=1 python -u train.py", {}, "pass"),
    ],
)
def test_only_what_could_change_the_group_keeps_a_check_from_passing(lab, line, env, verdict):
    report = agreed([Doctor(lab.cluster(1)[0], *line.split(), env=env)])
    assert report["verdict"] == verdict, report
    assert bool(report["launch"]) == (verdict == "pass")


@pytest.mark.parametrize("rendezvous", ["static", "c10d"])
def test_an_empty_rendezvous_id(lab, rendezvous):
    flags = ["--nnodes=2", f"--rdzv-backend={rendezvous}", "--rdzv-endpoint=gpu1:29400", "--rdzv-id="]
    report = agreed([Doctor(host, *flags, f"--node-rank={rank}") for rank, host in enumerate(lab.cluster(2))])
    assert "generates a random id of its own" in report.blames("invalid-init-method", "gpu1", "gpu2")["summary"]


def test_a_pass_says_what_was_not_looked_at(lab):
    report = agreed([Doctor(host, "--master=gpu1", "--nnodes=2", "absent.py") for host in lab.cluster(2)])
    report.assert_passed()
    assert report["summary"] == (
        "the ranks can meet and communicate over Gloo; "
        "not looked at: PyTorch (add your launch command, or --python, on every node) and your script"
    )
    assert "The lines were not run" in " ".join(report.text.split())


def test_a_verified_rank_is_the_one_that_was_tried(lab):
    hosts = lab.cluster(2)
    job = Job(hosts).change(hosts[1], RANK='"5"')
    report = job.check()
    assert report.finding("launch-variable-missing")["fix"]["env"] == {"gpu2": {"RANK": "1"}}
    job.assert_cured_by(report)
