"""Starting under real Open MPI and torchrun with no flags, and with a PyTorchJob's variables."""

import json

import faults
import pytest
from doctor import BINARY, Doctor, Report, agreed, fitness
from launchers import AS_USER, Ssh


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


def test_mpirun_on_a_machine_that_holds_no_rank(lab):
    hosts = lab.cluster(4)
    # Two hosts get no rank either, so only PMIx knows where rank 0 is.
    report = mpirun(lab, hosts, "--host", "gpu3:2,gpu2,gpu1,gpu4", "-np", 3, BINARY, "check")
    report.assert_passed()
    assert [(node["name"], node["ranks"]) for node in report["nodes"]] == [("gpu3", [0, 1]), ("gpu2", [2])]
    assert "mpirun -x MASTER_ADDR=gpu3" in report["launch"][0]["line"]


def test_mpirun_with_a_fault_words_the_fix_for_it(lab):
    hosts = lab.cluster(3)
    faults.advertise_ipv6(hosts[2])
    report = mpirun(lab, hosts, "--host", "gpu1,gpu2,gpu3", BINARY, "smoke", "--only", "links", where=hosts[0])
    assert "-x does" in report.blames("address-family-mismatch", "gpu3")["fix"]["text"]
    assert fitness(report) == ("gpu1,gpu2", "gpu3", "")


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
