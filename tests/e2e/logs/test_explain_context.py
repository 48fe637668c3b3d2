"""`explain` reads a line's figures, the lines beside it, and the platform."""

# ruff: noqa: E501

import pytest
from explaining import answer, explain, explain_text
from log_samples import LOST, UNHANDLED, nccl_start, progress, traceback, watchdog


def finding_of(log):
    return explain_text(log)["findings"][0]


def said(finding):
    return " ".join([finding["summary"], finding["fix"]["text"], *finding["fix"]["commands"]])


def out_of_memory(asked="1.00 GiB", gpu=0, free=0.5, others=(), own=39, allocated=37, unused=0.5):
    listed = "".join(f"Process {70 + i} has {size:.2f} GiB memory in use. " for i, size in enumerate(others))
    mine = f"Including non-PyTorch memory, this process has {own:.2f} GiB memory in use. " if own else ""
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {asked}. GPU {gpu} has a total capacity of 40.00 GiB "
        f"of which {free:.2f} GiB is free. {listed}{mine}Of the allocated memory {allocated:.2f} GiB is allocated by PyTorch, and "
        f"{unused:.2f} GiB is reserved by PyTorch but unallocated. If reserved but unallocated memory is large try setting ..."
    )


OLD = "RuntimeError: CUDA out of memory. Tried to allocate 512.00 MiB (GPU 1; 16.00 GiB total capacity; {} GiB already allocated; 100.00 MiB free; {} GiB reserved in total by PyTorch)"
MEMORY_CASES = ["is full", "fragmentation", "other processes hold", "more than the whole GPU"]


@pytest.mark.parametrize(
    ("rank", "error", "case", "advice"),
    [
        (0, out_of_memory(), "is full", "batch size"),
        (0, out_of_memory(others=[39], own=None), "is full", "batch size"),  # in a container, that is itself
        (1, out_of_memory(gpu=1, allocated=28, unused=10), "fragmentation", "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"),
        (1, out_of_memory(gpu=1, allocated=28, unused=10).replace("CUDA", "HIP"), "fragmentation", "export PYTORCH_HIP_ALLOC_CONF"),
        (2, out_of_memory(gpu=2, others=[30], own=9, allocated=8), "other processes hold", "earlier jobs"),
        (5, out_of_memory(others=7 * [5], own=4.5, allocated=3.5), "other processes hold", "set_device"),
        (0, out_of_memory(asked="96.00 GiB"), "more than the whole GPU", "sequence"),
        (0, "RuntimeError: CUDA out of memory. Tried to allocate more than 1EB memory.", "more than the whole GPU", "different collectives"),
        (1, OLD.format(14.2, 14.4), "is full", "batch size"),
        (1, OLD.format(9.0, 14.4), "fragmentation", "expandable_segments"),
        (1, OLD.format(2.0, 2.1), "other processes hold", "ddpdoctor ps"),
    ],
)  # fmt: skip
def test_why_a_gpu_ran_out_of_memory(rank, error, case, advice):
    finding = finding_of(traceback(rank, error, inner=None))
    assert [each for each in MEMORY_CASES if each in finding["summary"]] == [case]
    assert (finding["ranks"], advice in said(finding), finding["confirm"]) == ([rank], True, "")


def timeouts(ranks, number=77, **call):
    return "".join(watchdog(rank, **call).replace("SeqNum=77", f"SeqNum={number}") for rank in ranks)


@pytest.mark.parametrize(
    ("log", "ranks", "words", "not_these"),
    [
        (timeouts(range(4), 1), [], "export NCCL_P2P_DISABLE=1", "don't show which rank"),
        (timeouts([1], 1), [], "a rank was late for it, or", "Every rank"),
        (progress(50) + timeouts(range(4), 1), [], "data stopped moving", "very first"),
        (timeouts(range(4)), [], "lost link", "P2P"),
        (timeouts(range(2)) + timeouts([2, 3], 78), [], "don't show which rank", "none of them was late"),
        ("Map:  7%|\u2588  | 7/99 [29:00<6:00:00, 5 examples/s]" + timeouts([1, 2, 3], 2, size=1), [0], "preparing data while the others waited for it at a barrier", "never printed"),
        ("Map: 100%|\u2588\u2588| 99/99 [00:09<00:00, 11 examples/s]\n" + timeouts([1, 2, 3]), [0], "never printed", "preparing"),
        ("Map:  7%|\u2588  | 7/99 [29:00<6:00:00, 5 examples/s]\n" + timeouts(range(4)), [], "data stopped moving", "preparing"),
        (" 35%|" + "█" * 70 + "      | 35/100 [09:58<19:00, 17s/it]\n" + timeouts([1, 2, 3], 3, size=1), [0], "at work by itself", "never printed"),
        (" 35%|####      | 35/100 [09:58<19:00, 17s/it]\n" + timeouts([1, 2, 3], 900), [0], "never printed", "was still"),
        (timeouts([0], size=1), [], "under a branch on the rank", "don't show which rank"),
        (progress(900) + "Saving model to /out/step-900\n" + timeouts([1, 2, 3]), [0], "every rank must call it", "never printed"),
        ("[rank 2] evaluating\n" + progress(900) + timeouts([0, 1, 3]), [2], "never printed", "still evaluating"),
        (progress(900) + "[rank 2] evaluating\n" + timeouts([0, 1, 3]), [2], "still evaluating", "never printed"),
        (timeouts([0, 1], call="_ALLGATHER_BASE") + timeouts([2], call="_ALLGATHER_BASE", size=9), [2], "different collectives", "lost link"),
        (traceback(1, "RuntimeError: DDP expects same model across all ranks, but Rank 1 has 9 params, while rank 0 has inconsistent 0 params."), [], "models are not the problem", "Build the same"),
    ],
)  # fmt: skip
def test_what_a_timeout_was_for(log, ranks, words, not_these):
    finding = finding_of(log)
    assert (finding["ranks"], words in said(finding), not_these in said(finding)) == (ranks, True, False), said(finding)


NVLS = "n0:9:9 [0] transport/nvls.cc:244 NCCL WARN Cuda failure 1 'invalid argument'\n"


def test_an_unknown_warning_of_nccls_counts_only_where_the_job_did_not_get_past_it():
    assert "export NCCL_NVLS_ENABLE=0" in said(finding_of(NVLS + UNHANDLED))
    assert answer(explain_text(NVLS + progress(30))) == ("pass", [])
    assert answer(explain_text(NVLS + progress(3))) == ("incomplete", [])
    assert finding_of(NVLS + timeouts(range(2)))["code"] == "collective-timeout"
    assert finding_of(NVLS + timeouts(range(2), 1))["code"] == "fabric-manager"


def test_the_next_step_asks_for_nothing_that_is_there(tmp_path):
    assert "NCCL_DEBUG" in explain_text(UNHANDLED)["explain"]["next_step"]
    warned = "n0:9:9 [0] enqueue.cc:9 NCCL WARN Something new\n"
    for log in (nccl_start(0, 2) + UNHANDLED, warned + UNHANDLED):
        assert "NCCL_DEBUG" not in explain_text(log)["explain"]["next_step"]
    (tmp_path / "job.log").write_text("RuntimeError: CUDA error: unspecified launch failure\n")
    assert "dmesg" in explain(tmp_path)["explain"]["next_step"]
    (tmp_path / "kernel.txt").write_text("[ 600.0] eth0: link up\n")
    assert "dmesg" not in explain(tmp_path)["explain"]["next_step"]


@pytest.mark.parametrize(
    ("error", "inner", "code", "words"),
    [
        ("OSError: [Errno 122] Disk quota exceeded", None, "storage-fault", "quota"),
        ("OSError: [Errno 116] Stale file handle", "triton/runtime/cache.py", "storage-fault", "export TRITON_CACHE_DIR="),
        ("FileExistsError: [Errno 17] File exists: 'out'", None, "rank-exception", "only rank 0"),
        ("RuntimeError: Error building extension 'fused_adam'", "deepspeed/ops/a.py", "extension-build", "DS_BUILD"),
        ("IndexError: list index out of range", "torch/utils/cpp_extension.py", "extension-build", "nvcc"),
        ("ImportError: flash.so: undefined symbol: _ZN3c104cuda", None, "package-mismatch", "this exact PyTorch version"),
        ("ModuleNotFoundError: No module named 'apex'", None, "package-mismatch", "lacks the package"),
        ("ZeroDivisionError: division by zero", None, "rank-exception", "train.py:40 in main: division by zero"),
    ],
)  # fmt: skip
def test_an_exception_at_the_end_of_a_log_is_told_by_its_errno_and_innermost_frame(error, inner, code, words):
    log = traceback(0, error, inner=inner).replace("[rank0]: ", "")
    finding = finding_of(log)
    assert (finding["code"], words in said(finding), finding["confirm"]) == (code, True, "")
    assert finding["excerpt"]["lines"][:2] == ["/home/me/train.py:40 in main", "  step()"]
    for sequel in (progress(2), "Training finished.\n"):
        assert explain_text(log + sequel)["findings"] == []


def test_a_dataloaders_worker_is_the_cause_and_not_its_wrapper():
    inner = traceback(1, "OSError: image 7 is truncated \U0001f5bc", line=9, inner=None).replace(
        "Trace", "Original Trace"
    )
    report = explain_text(
        traceback(0, LOST) + traceback(1, "OSError: Caught OSError in DataLoader worker process 0.") + inner
    )
    assert report.blames("rank-exception")["summary"].endswith("train.py:9 in main: image 7 is truncated \U0001f5bc")
    assert "truncated \U0001f5bc" in report.text and "Symptoms: rank 0 lost a peer" in report.text
    assert "Connection closed" not in report.text


UNRESOLVED = "[W socket.cpp:558] [c10d] The IPv6 network addresses of ({}, 29500) cannot be retrieved (gai error: -2 - Name or service not known).\n"
TAKEN = "{}RuntimeError: The server socket has failed to listen on any local network address. port: 29500, useIpv6: 0, code: -98, name: EADDRINUSE\n"


@pytest.mark.parametrize(
    ("log", "words", "not_these"),
    [
        (UNRESOLVED.format("bert-master-0"), "headless", "/etc/hosts"),
        (UNRESOLVED.format("bert-0.bert.team.svc.cluster.local"), "headless", "/etc/hosts"),
        (UNRESOLVED.format("gpu-17.example.org"), "/etc/hosts", "headless"),
        (TAKEN.format("1: ") + TAKEN.format("2: "), "--ntasks-per-node=1", "--master-port"),
        (TAKEN.format("0: "), "--master-port", "--ntasks"),
        ("ray.exceptions.RayActorError: The actor died unexpectedly before finishing this task.\n\tpid: 77\n\tnamespace: a1\n\tip: 10.7.0.4\nThe actor is dead because its worker process has died.\n", "pid 77 on 10.7.0.4", "batches"),
        ("RuntimeError: HIP error: an illegal memory access was encountered\n", "export AMD_SERIALIZE_KERNEL=3", "CUDA_"),
        ("(RayTrainWorker pid=7) RuntimeError: CUDA error: an illegal memory access was encountered\n", "runtime_env", "AMD_"),
    ],
)  # fmt: skip
def test_the_fix_suits_the_platform(log, words, not_these):
    finding = finding_of(log)
    assert (words in said(finding), not_these in said(finding)) == (True, False), said(finding)


def test_a_rank_that_alone_resumed_and_so_finished_early(tmp_path):
    (tmp_path / "a7.log").write_text("[rank 0] resumed from last.pt\n[rank 0] epoch 4 loss 1\n[rank 0] done\n")
    for rank in (1, 2):
        (tmp_path / f"b{rank}.log").write_text(f"[rank {rank}] epoch 0 loss 3\n" + traceback(rank, LOST))
    finding = explain(tmp_path).blames("peer-died", "a7")
    assert (
        "alone had found a checkpoint" in finding["summary"] and finding["excerpt"]["lines"][-1] == "3: [rank 0] done"
    )
    # Only rank 0 logging it is usual.
    (tmp_path / "a7.log").write_text("[rank 0] resumed from last.pt\n[rank 0] epoch 0 loss 1\n[rank 0] done\n")
    assert "checkpoint" not in explain(tmp_path).blames("peer-died", "a7")["summary"]


def test_a_files_name_is_no_host_where_a_log_says_otherwise(tmp_path):
    (tmp_path / "node0.log").write_text(nccl_start(0, 2) + traceback(0, LOST))
    (tmp_path / "node1.log").write_text(traceback(1, "KeyError: 3", inner=None))
    assert answer(explain(tmp_path)) == ("fail", [("rank-exception", [1], [])])


def test_where_each_log_stops_with_no_secret(tmp_path):
    (tmp_path / "gpu1.log").write_text(progress(5000))
    (tmp_path / "gpu2.log").write_text(progress(40) + "[rank 1] logging in with HF_TOKEN=abcdef123456\n")
    stops = explain(tmp_path)["explain"]["stops"]
    assert "gpu1.log:5000 (gpu1): epoch 1 step 4999" in stops[0]
    assert stops[-1].endswith("gpu2.log:41 (rank 1 on gpu2): [rank 1] logging in with HF_TOKEN=***")


def test_the_highest_rank_is_missed_where_torchrun_counts_it():
    ended = "".join(
        f"W1225 10:00:09.0 9 elastic/api.py:897] Sending process {pid} closing signal SIGTERM\n" for pid in (11, 12, 13)
    )
    ended += "E1225 10:00:09.0 9 elastic/api.py:869] failed (exitcode: -6) local_rank: 0 (pid: 10)\n"
    assert finding_of(timeouts(range(3)) + ended)["ranks"] == [3]
    assert "none of them was late" in finding_of(timeouts(range(4)) + ended)["summary"]
    assert "a higher rank" in finding_of(timeouts(range(3)))["summary"]


def test_an_error_with_steps_between_it_and_a_timeout_was_survived():
    caught = traceback(2, "ValueError: bad image", inner=None).replace("[rank2]: ", "")
    assert finding_of(caught + progress(50) + timeouts(range(4)))["code"] == "collective-timeout"
    assert finding_of(caught + progress(50) + traceback(0, LOST))["code"] == "rank-exception"


def test_a_ranks_own_command_that_failed_is_no_launchers_line():
    failed = "subprocess.CalledProcessError: Command '['aws', 's3', 'cp']' returned non-zero exit status 1."
    assert answer(explain_text(traceback(0, failed, inner=None) + traceback(1, LOST))) == (
        "fail",
        [("rank-exception", [0], [])],
    )


@pytest.mark.parametrize(
    "source", ['user, password = "me", "Zq81x"', 'login(api_key=given or "Zq81x")', 'HF_TOKEN = ("Zq81x")']
)
def test_a_line_of_source_that_may_hold_a_secret_is_left_out(source):
    report = explain_text(traceback(0, "KeyError: 1", inner=None).replace("step()", source))
    assert report["findings"][0]["excerpt"]["lines"] == ["/home/me/train.py:40 in main"]


@pytest.mark.parametrize(
    "line",
    [
        "Status:         Failed",
        "bert-worker-0   0/1     Evicted   0   3h",
        "Job entrypoint command failed with exit code 1, last available logs (truncated to 20,000 chars):",
        "2026-12-25 10:03:00.123 | ERROR    | __main__:main:88 - The sizes differ",
        "wandb: Waiting for W&B process to finish... (failed 1).",
    ],
)
def test_a_failure_before_a_footer_is_no_pass(line):
    assert explain_text(progress(900) + line + "\n" + "wandb: Synced 5 files\n" * 90)["verdict"] == "incomplete"


@pytest.mark.parametrize(
    ("call", "advice"), [("torch.load(path)", "map_location"), ("model.state_dict()", "offload_to_cpu")]
)
def test_a_full_gpu_at_a_checkpoint_is_not_for_the_batch(call, advice):
    fix = finding_of(traceback(0, out_of_memory(), inner=None).replace("step()", call))["fix"]["text"]
    assert advice in fix and "batch" not in fix


def test_what_a_driver_raises_after_a_ranks_error_is_no_cause():
    log = (
        "RuntimeError: [gloo/pair.cc:152] timed out connecting: SO_ERROR: Connection refused, remote=[127.0.0.1]:4000\n"
    )
    assert (
        finding_of(log + "pool.LostWorkerError: it is gone\nRuntimeError: Engine core initialization failed\n")["code"]
        == "loopback-address"
    )


def test_buffered_steps_and_a_scripts_last_word_after_an_exception_are_no_pass():
    raised = traceback(0, "ValueError: bad", inner=None).replace("[rank0]: ", "")
    assert explain_text(raised + progress(40) + "Job finished\n")["verdict"] == "incomplete"
