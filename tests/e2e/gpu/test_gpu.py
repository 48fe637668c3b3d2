"""GPU probes and real runs of the NCCL back end, against the doubles."""

import subprocess
import sys

import faults
import pytest
from doctor import BRIEF, Doctor, Job, agreed, assert_nothing_left, rank_env, slow
from gpus import CUDA, NCCL, doubles, run_group

TWO = doubles("gpus=2")


def alone(lab, *flags, env, **options):
    return agreed([Doctor(lab.cluster(1)[0], *flags, env=env, **options)])


def support(report, backend, device, collective, kind):
    (block,) = [
        each
        for each in report["support"]
        if (each["backend"], each["device"]) == (backend, device)
        and collective in each["collectives"]
        and kind in each["types"]
    ]
    return block["supported"], block["source"]


def test_without_a_gpu_or_rdma_each_gets_one_line(lab):
    report = Job(lab.cluster(2)).check()
    report.assert_passed()
    assert "skip  gpu          no NVIDIA GPU" in report.text
    assert "skip  rdma         no RDMA device\n" in report.text
    assert support(report, "gloo", "cpu", "alltoall", "bfloat16") == (True, "doctor")
    assert support(report, "gloo", "cpu", "allreduce", "uint32") == (False, "known")
    assert support(report, "nccl", "cuda", "allreduce", "float") == (False, "doctor")


def test_gpus_on_every_node_get_nccl_and_gloo(lab):
    hosts = lab.cluster(2)
    report = run_group(hosts, env={**TWO, "NCCL_DEBUG_FILE": "elsewhere", "NCCL_COMM_BLOCKING": "1"})
    report.assert_passed()
    assert [stage["name"] for stage in report["stages"] if stage["status"] != "pass"] == ["rdma"]
    assert sorted(report["nccl_transports"]) == ["P2P", "sockets"]
    for node, host in zip(report["nodes"], hosts, strict=True):
        assert (len(node["ranks"]), len(node["gpus"])) == (2, 2)
        assert node["nccl"] == {"interface": "eth0", "address": host.address}
        assert node["nccl_library"]["path"] == str(NCCL)
    assert support(report, "nccl", "cuda", "sendrecv", "bfloat16") == (True, "doctor")
    assert support(report, "gloo", "cuda", "allreduce", "half") == (True, "doctor")
    assert support(report, "gloo", "cuda", "sendrecv", "half") == (False, "known")
    assert support(report, "nccl", "cpu", "allreduce", "float") == (False, "known")
    assert_nothing_left(hosts)


def test_one_doctor_a_rank_tests_each_pair_of_gpus_once(lab):
    (host,) = lab.cluster(1)
    report = agreed([Doctor(host, env=doubles("gpus=4", **rank_env(i, 3, LOCAL_RANK=str(i)))) for i in range(3)])
    report.assert_passed()
    copies = [(copy["from"], copy["to"]) for own in report["facts"]["devices"]["copies"] for copy in own]
    assert sorted(copies, key=str) == sorted([(a, b) for a in (None, 0, 1, 2) for b in range(3) if a != b], key=str)


@pytest.mark.parametrize("flags", [["--backend=gloo"], ["--device=cpu"]])
def test_a_cpu_job_leaves_faulty_gpus_alone(lab, flags):
    report = alone(lab, *flags, env=doubles("gpus=2 upload=hang", "fault=crash"))
    report.assert_passed()
    assert "doesn't use" in report.stage("gpu")["detail"]


def test_an_old_nccl_has_gaps_with_reasons(lab):
    report = alone(lab, "-v", env=doubles("gpus=2", "version=2804"))
    report.assert_passed()
    assert support(report, "nccl", "cuda", "allreduce", "bfloat16") == (False, "doctor")
    assert "from 2.10 on, and this is 2.8.4" in report.text


@pytest.mark.parametrize(
    ("knobs", "code", "words"),
    [
        ("init=802", "fabric-manager", "nvidia-fabricmanager"),
        ("init=803", "gpu-driver", "reboot"),
        ("init=34", "gpu-driver", "stub"),
        ("init=crash", "gpu-driver", "signal 11"),
        ("gpus=0", "backend-unavailable", "gloo"),
        ("gpus=2 only=1 upload=wrong", "gpu-hardware", "GPU 1 (0000:11:00.0, serial 1654823007001)"),
        ("gpus=2 only=1 upload=214", "gpu-hardware", "(214)"),
        ("gpus=2 upload=hang", "gpu-hardware", "hangs"),
        ("gpus=2 only=0 free=16", "gpu-out-of-memory", "cuMemAlloc"),
        ("gpus=2 only=0 free=300", "gpu-out-of-memory", "268 MiB free"),
    ],
)
def test_the_node_with_the_faulty_gpu_is_named(lab, knobs, code, words):
    hosts = lab.cluster(2)
    report = run_group(hosts, "--backend=nccl", env=TWO, odd=doubles(knobs), timeout=8 if "hang" in knobs else 20)
    assert words in str(report.blames(code, "gpu2"))
    assert_nothing_left(hosts)


def test_a_driver_that_hangs_leaves_the_check_incomplete(lab):
    report = run_group(lab.cluster(2), env=doubles(), odd=doubles("init=hang"), timeout=8)
    assert report["verdict"] == "incomplete"
    report.blames("gpu-driver", "gpu2", severity="warning")


def test_a_node_without_a_gpu_leaves_those_of_the_others_untested(lab):
    report = run_group(lab.cluster(3), env=doubles(), odd={})
    assert report["verdict"] == "incomplete"
    report.blames("backend-unavailable", "gpu3", severity="warning")


def test_a_gpu_that_another_job_fills_is_a_warning(lab):
    alone(lab, env=doubles("free=4000")).blames("gpu-out-of-memory", "gpu1", severity="warning")


def test_gpus_without_peer_access_are_sound(lab):
    report = alone(lab, env=doubles("gpus=2 peer=none", "local=SHM"))
    report.assert_passed()
    assert report["nccl_transports"] == ["SHM"]


@pytest.mark.parametrize(("mask", "repaired"), [('"0,1"', "0,1"), ("0,0,1", "0,1"), ("0 1", "0,1"), ("4,0,1", "0,1")])
def test_a_bad_mask_gets_a_proven_repair(lab, mask, repaired):
    (host,) = lab.cluster(1)
    flags = ["--standalone", "--nproc-per-node=2"]
    report = agreed([Doctor(host, *flags, env={**TWO, "CUDA_VISIBLE_DEVICES": mask})])
    assert report.blames("gpu-assignment", "gpu1")["fix"]["verified"]
    assert report.fix_for(host) == {"CUDA_VISIBLE_DEVICES": repaired}
    agreed([Doctor(host, *flags, env={**TWO, **report.fix_for(host)})]).assert_passed()


@pytest.mark.parametrize("mask", ["", "-1", "1", "1,0"])
def test_a_mask_that_is_meant_is_no_fault(lab, mask):
    alone(lab, env={**TWO, "CUDA_VISIBLE_DEVICES": mask}).assert_passed()


def test_more_ranks_than_gpus(lab):
    report = run_group(lab.cluster(2), "--nproc-per-node=2", env=TWO, odd=doubles("gpus=1"))
    assert report.blames("gpu-assignment", "gpu2")["evidence"] == ["gpu2 has 2 ranks and 1 visible GPU"]


@pytest.mark.parametrize(
    ("ranks", "severity", "words"),
    [
        ([{"LOCAL_RANK": "0"}, {"LOCAL_RANK": "0"}], "error", "use the same GPU"),
        ([{"LOCAL_RANK": "1"}, {"LOCAL_RANK": "2"}], "error", "can't see"),
        ([{"CUDA_VISIBLE_DEVICES": "1"}] * 2, "error", "use the same GPU"),
        ([{"CUDA_VISIBLE_DEVICES": "1", "NCCL_HOSTID": name} for name in "ab"], "warning", "take turns"),
        ([{"CUDA_VISIBLE_DEVICES": gpu, "LOCAL_RANK": gpu} for gpu in "01"], "warning", "only its own"),
    ],
)
def test_ranks_that_take_the_wrong_gpu(lab, ranks, severity, words):
    (host,) = lab.cluster(1)
    report = agreed([Doctor(host, env={**TWO, **rank_env(i, 2), **own}) for i, own in enumerate(ranks)])
    assert words in report.blames("gpu-assignment", "gpu1", severity=severity)["summary"]


def test_nodes_with_one_host_id(lab):
    hosts = lab.cluster(2)
    job = Job(hosts, **doubles(NCCL_HOSTID="same"))
    report = job.check()
    assert "a single host" in report.blames("nccl-config", "gpu1", "gpu2")["summary"]
    for host in hosts:
        job.change(host, **report.fix_for(host))
    job.check().assert_passed()


@pytest.mark.parametrize(
    ("cuda", "nccl", "code", "variable"),
    [
        ("peer=wrong", "fault=error on=P2P", "gpu-peer-access", "NCCL_P2P_DISABLE"),
        slow("peer=hang", "fault=hang on=P2P", "gpu-peer-access", "NCCL_P2P_DISABLE"),
        slow("", "fault=hang on=P2P", "gpu-peer-access", "NCCL_P2P_DISABLE"),
        ("", "fault=wrong on=P2P", "gpu-peer-access", "NCCL_P2P_DISABLE"),
        ("peer=none", "local=SHM fault=error on=SHM warning=no_room_in_/dev/shm", "shm-too-small", "NCCL_SHM_DISABLE"),
        ("peer=none", "local=SHM fault=crash on=SHM", "collective-failed", "NCCL_SHM_DISABLE"),
    ],
)
def test_the_broken_local_transport_is_named_with_its_node(lab, cuda, nccl, code, variable):
    hosts = lab.cluster(2)
    odd = doubles(f"gpus=2 {cuda}", nccl)
    report = run_group(hosts, env=TWO, odd=odd, timeout=8 if "hang" in cuda + nccl else 20)
    fix = report.blames(code, "gpu2")["fix"]
    assert (fix["env"], fix["verified"]) == ({"gpu2": {variable: "1"}}, True)
    assert "workaround" in fix["text"]
    run_group(hosts, env=TWO, odd={**odd, variable: "1"}).blames("nccl-config", "gpu2", severity="warning")


def test_broken_rdma_is_found_by_switching_it_off(lab):
    report = run_group(lab.cluster(2), env=doubles(nccl="net=IB fault=error on=IB"))
    fix = report.blames("rdma-path")["fix"]
    assert (fix["env"], fix["verified"]) == ({name: {"NCCL_NET": "Socket"} for name in ("gpu1", "gpu2")}, True)
    assert report["nccl_transports"] == ["sockets"]


@pytest.mark.parametrize("where", ["on=init", ""])
def test_a_hang_that_nothing_cures_is_aborted(lab, where):
    aborts = lab.new_file("aborts")
    report = alone(lab, env=doubles("gpus=2", f"fault=hang {where} aborts={aborts}"), timeout=BRIEF)
    finding = report.blames("collective-timeout", "gpu1")
    assert "NCCL_P2P_DISABLE, NCCL_SHM_DISABLE" in finding["evidence"][0]
    assert not finding["fix"]["env"]
    assert aborts.read_text()
    assert_nothing_left(lab.hosts)


def test_a_slow_first_start_is_not_blamed_on_a_transport(lab):
    report = alone(lab, env=doubles("gpus=2", f"fault=hang on=init once={lab.new_file('once')}"), timeout=BRIEF)
    report.blames("collective-timeout", "gpu1", severity="warning")


@pytest.mark.parametrize(
    ("fault", "code", "severity"), [("error", "collective-failed", "warning"), ("wrong", "data-corruption", "error")]
)
def test_a_fault_that_doesnt_recur_is_not_blamed_on_a_transport(lab, fault, code, severity):
    report = alone(lab, env=doubles("gpus=2", f"fault={fault} on=P2P after=1 once={lab.new_file('once')}"))
    assert not report.blames(code, "gpu1", severity=severity)["fix"]["env"]


def test_masks_that_differ_on_a_node_get_no_common_fix(lab):
    (host,) = lab.cluster(1)
    ranks = [Doctor(host, env={**TWO, **rank_env(i, 2), "CUDA_VISIBLE_DEVICES": f'"{i}"'}) for i in range(2)]
    finding = agreed(ranks).blames("gpu-assignment", "gpu1")
    assert not finding["fix"]["env"]
    assert [line[-13:] for line in finding["evidence"]] == ["where 0 works", "where 1 works"]


def test_nccls_own_words_name_an_old_driver_after_harmless_ones(lab):
    odd = doubles(nccl="fault=error on=init harmless=20 warning=CUDA_driver_version_is_insufficient")
    finding = run_group(lab.cluster(2), env=doubles(), odd=odd).blames("gpu-driver", "gpu2")
    assert "too old" in finding["summary"] and "EFA" not in finding["evidence"][0]


@pytest.mark.quiet
def test_a_fault_that_only_a_large_allreduce_meets(lab):
    assert alone(lab, env=doubles(nccl=f"fault=wrong from={32 << 20}")).found("error") == [
        ("data-corruption", ["gpu1"])
    ]


def test_a_wrong_interface_gets_a_fix_that_nccl_ran_with(lab):
    hosts = lab.cluster(2)
    job = Job(hosts, **doubles()).change(hosts[1], NCCL_SOCKET_IFNAME="ib0")
    report = job.check()
    assert "NCCL passes on 2 ranks" in report.blames("interface-not-found", "gpu2")["fix"]["tried"]
    job.assert_cured_by(report)


def test_gloos_fault_counts_in_an_nccl_check_but_not_in_its_sweep(lab):
    hosts = lab.cluster(2)
    faults.advertise_ipv6(hosts[1])
    report = run_group(hosts, env=doubles())
    report.blames("address-family-mismatch", "gpu2")
    assert report.stage("nccl")["status"] == "pass"
    run_group(hosts, "-e", "1K", env=doubles(), command="bench").assert_passed()


@pytest.mark.parametrize(
    ("flags", "backend", "ranks"),
    [([], "nccl", 1), ([], "nccl", 3), (["-z", "1", "-m", "2"], "nccl", 2), (["--backend=gloo"], "gloo", 3)],
)
def test_every_collective_type_and_operation_on_cuda_tensors(lab, flags, backend, ranks):
    sweep = ["all", "-d", "all", "-o", "all", "-r", ranks - 1, "-b", "9K", "-e", "9K", "-n", "2", "--device=cuda"]
    report = alone(lab, *sweep, *flags, env=doubles(f"gpus={ranks}"), command="bench")
    report.assert_passed()
    bench = report["bench"]
    assert (bench["backend"], bench["device"], bench["ranks"]) == (backend, "cuda", ranks)
    assert len(bench["rows"]) == 3 * 50 + 6 * 10 + 1
    assert {row[half]["wrong"] for row in bench["rows"][:-1] for half in ("in_place", "out_of_place")} == {0}


def test_a_sweep_between_nodes_names_its_library_and_gpus(lab):
    report = run_group(lab.cluster(2), "-b", "5M", "-e", "5M", "-n", "3", "-m", "2", env=TWO, command="bench")
    report.assert_passed()
    assert sorted(report["bench"]["transports"]) == ["P2P", "sockets"]
    assert report["bench"]["series"][0]["expected_busbw"] == report["bench"]["point_to_point"]
    assert "device  1 [0000:11:00] Test double, eth0 10.7.0.2" in report.text


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("hang", "collective-timeout"),
        ("error", "collective-failed"),
        ("crash", "peer-died"),
        ("wrong", "data-corruption"),
    ],
)
def test_a_fault_in_mid_sweep_keeps_the_rows_so_far(lab, fault, code):
    env = doubles("gpus=2", f"fault={fault} after=3000")
    report = alone(lab, "-b", "1K", "-e", "1K", "-N", "60", "-o", "avg", env=env, command="bench", timeout=BRIEF + 2)
    assert [found for found, _ in report.found("error")] == [code]
    assert report["bench"]["rows"]
    assert_nothing_left(lab.hosts)


def test_sizes_that_dont_fit_on_the_gpu_are_left_out(lab):
    env = doubles("memory=600")
    report = alone(lab, "-b", "1K", "-e", "1G", "-f", "1024", "-n", "1", env=env, command="bench")
    report.blames("gpu-out-of-memory", "gpu1", severity="warning")
    assert [row["size"] for row in report["bench"]["rows"]] == [1 << 10, 1 << 20]


def test_a_gpu_without_a_driver(lab):
    (host,) = lab.cluster(1)
    host.sh("mount -t tmpfs none /mnt; touch /mnt/null /mnt/nvidia0; mount --bind /dev/null /mnt/null")
    host.sh("mkdir /mnt/shm; mount --rbind /mnt /dev")
    no_driver = agreed([Doctor(host, "--backend=nccl", env={"GPU_DOUBLE": ""})])
    if not any(node["gpus"] for node in no_driver["nodes"]):
        assert no_driver.found("error") == [("gpu-driver", ["gpu1"])]


def test_the_cuda_double_is_strict():
    script = f"""
from ctypes import *
cuda, context, stream, device, host = CDLL("{CUDA}"), c_void_p(), c_void_p(), c_void_p(), c_void_p()
assert cuda.cuInit(0) == 0 and cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
assert cuda.cuMemAlloc_v2(byref(device), c_size_t(4)) == 201
cuda.cuCtxSetCurrent(context), cuda.cuStreamCreate(byref(stream), 1)
cuda.cuMemAlloc_v2(byref(device), c_size_t(4)), cuda.cuMemHostAlloc(byref(host), c_size_t(4), 0)
memmove(host, b"mark", 4)
assert cuda.cuMemcpyDtoHAsync_v2(host, device, c_size_t(4), stream) == 0 and string_at(host, 4) == b"mark"
assert [cuda.cuStreamQuery(stream) for _ in range(2)] == [600, 0] and string_at(host, 4) == bytes(4)
print("touching", flush=True)
string_at(device, 4)
"""
    done = subprocess.run([sys.executable, "-c", script], env={}, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.returncode) == ("touching\n", -11), done.stderr
