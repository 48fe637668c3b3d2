"""What `explain` concludes."""

import shlex

import log_samples as samples
import pytest
from catalogue import CODES
from explaining import answer, explain, explain_text, run
from log_samples import LOST, UNHANDLED, nccl_start, progress, traceback, watchdog


def codes(report):
    return [each[0] for each in answer(report)[1]]


@pytest.mark.parametrize(("line", "code"), samples.LINES, ids=lambda value: value[:30])
def test_a_line_names_its_cause(line, code):
    report = explain_text(progress(400) + line + "\n")
    assert codes(report) == [code], report
    assert report["findings"][0]["evidence"][0].startswith("stdin:401")
    assert report["findings"][0]["fix"]["text"]


def test_a_healthy_log_with_alarming_lines():
    report = explain_text(samples.HARMLESS + nccl_start(0, 2) + nccl_start(1, 2) + progress(20))
    assert (report["verdict"], report["findings"]) == ("pass", []), report


def test_equal_lines_are_not_one_wrapped_line():
    log = "initializing ddp: GLOBAL_RANK: 1, MEMBER: 2/4\n" * 2 + "initializing ddp: GLOBAL_RANK: 0, MEMBER: 1/4\n"
    assert answer(explain_text(log)) == ("fail", [("duplicate-rank", [1], [])])


@pytest.mark.parametrize(
    ("log", "first", "step"),
    [
        (UNHANDLED, "unhandled system error", "NCCL_DEBUG=INFO"),
        ("RuntimeError: CUDA error: device-side assert triggered", "device-side assert", "CUDA_LAUNCH_BLOCKING"),
        ("FrobnicationError: the widget is upside down", "upside down", "other nodes' logs"),
        (
            "ERROR:torch.distributed.elastic.multiprocessing.api:failed (exitcode: 1) local_rank: 0 (pid: 7)",
            "exitcode",
            "--tee",
        ),
    ],
)
def test_no_guess_at_a_generic_or_unknown_error(log, first, step):
    report = explain_text(progress(3) + log + "\n")
    assert (report["verdict"], report["findings"]) == ("incomplete", []), report
    assert report["explain"]["first_error"].startswith("stdin:4")
    assert first in report["explain"]["first_error"]
    assert step in report["explain"]["next_step"]


def test_the_cause_may_print_after_its_symptoms():
    report = explain_text(traceback(0, LOST) + traceback(1, "torch.OutOfMemoryError: CUDA out of memory.", inner=None))
    assert answer(report) == ("fail", [("gpu-out-of-memory", [1], [])])
    assert "Connection closed by peer" in report["findings"][0]["symptoms"][0]


def test_a_thousand_victims_are_one_entry():
    logs = [traceback(r, LOST) if r != 613 else traceback(r, "KeyError: 'x'", inner=None) for r in range(1000)]
    report = explain_text("".join(logs))
    assert answer(report) == ("fail", [("rank-exception", [613], [])])
    (symptom,) = report["findings"][0]["symptoms"]
    assert "999 times" in symptom
    assert len(report.text.splitlines()) < 24


def test_the_rank_that_never_printed_the_timeout():
    log = "".join(nccl_start(rank, 4) for rank in range(4)) + watchdog(0) + watchdog(1) + watchdog(3)
    assert answer(explain_text(log)) == ("fail", [("collective-timeout", [2], ["n2"])])


def test_absent_logs_are_no_silence():
    log = nccl_start(0, 4) + nccl_start(1, 4) + watchdog(0) + watchdog(1)
    report = explain_text(log)
    assert answer(report) == ("fail", [("collective-timeout", [], [])])
    assert len(report["findings"][0]["alternatives"]) > 1


@pytest.mark.parametrize("odd", [{"call": "BROADCAST"}, {"size": 1}])
def test_the_rank_in_another_collective(odd):
    log = watchdog(0) + watchdog(1, **odd) + watchdog(2)
    assert answer(explain_text(log)) == ("fail", [("collective-mismatch", [1], [])])


def test_the_rank_with_the_odd_address_family():
    enforce = "RuntimeError: [enforce fail at device.cc:276] ss1.ss_family == ss2.ss_family. "
    log = "".join(traceback(rank, enforce + ("10 vs 2" if rank == 3 else "2 vs 10")) for rank in range(4))
    assert answer(explain_text(log)) == ("fail", [("address-family-mismatch", [3], [])])


def test_ranks_that_never_announced_themselves():
    log = "".join(f"Initializing distributed: GLOBAL_RANK: {rank}, MEMBER: {rank + 1}/4\n" for rank in range(2))
    assert answer(explain_text(log)) == ("fail", [("missing-ranks", [2, 3], [])])


@pytest.mark.parametrize(
    ("odd", "code"),
    [
        ({"interface": "lo", "address": "127.0.0.1"}, "loopback-address"),
        ({"interface": "docker0", "address": "172.17.0.1"}, "unreachable-address"),
        ({"address": "fd07::3"}, "address-family-mismatch"),
        ({"network": "Socket"}, "rdma-unused"),
        ({"version": "2.18.3"}, "nccl-version"),
    ],
)
def test_what_nccl_chose(odd, code):
    log = nccl_start(0, 3) + nccl_start(1, 3) + nccl_start(2, 3, **odd)
    assert answer(explain_text(log)) == ("warn", [(code, [], ["n2"])])
    assert answer(explain_text(log + UNHANDLED)) == ("fail", [(code, [], ["n2"])])


def test_the_summary_of_nccls_hosts():
    report = explain_text(nccl_start(0, 2) + nccl_start(1, 2, interface="bond0"))
    assert report["nodes"][1] == {
        "name": "n1",
        "ranks": [1],
        "gloo": None,
        "nccl": {"interface": "bond0", "address": "10.7.0.2"},
        "nccl_version": "2.21.5",
        "nccl_network": "IB",
    }
    assert "2.21.5, bond0, IB" in report.text


def test_the_confirming_command_has_the_logs_address():
    log = "[c10d] The client socket has timed out after 60s while trying to connect to (10.7.0.9, 2222).\n"
    (finding,) = explain_text(log)["findings"]
    assert shlex.split(finding["confirm"], comments=True) == ["ddpdoctor", "check", "--master=10.7.0.9:2222"]
    assert (finding["code"], finding["alternatives"]) == ("master-unreachable", ["master-not-local", "port-blocked"])


def test_a_device_assertion_and_then_the_leftover_of_its_job(tmp_path):
    (tmp_path / "run1.log").write_text(
        "Indexing.cu:1146: block: [4,0,0], thread: [7,0,0] Assertion `srcIndex < srcSelectDimSize` failed.\n"
        "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\n"
    )
    (tmp_path / "run2.log").write_text("RuntimeError: Address already in use\n")
    report = explain(tmp_path)
    assert codes(report) == ["index-out-of-range", "port-in-use"]
    assert "cuDNN error" in report["findings"][0]["symptoms"][0]


def test_a_gpu_tensor_for_a_back_end_that_sends_host_memory():
    log = "RuntimeError: Connection reset by peer\nRuntimeError: Bad address\n"
    assert codes(explain_text(log)) == ["tensor-unsupported"]


def test_strict_fails_on_a_warning():
    log = b"UserWarning: Our suggested max number of worker in current system is 1, which is smaller than 8\n"
    assert [run("-", *flags, input=log).returncode for flags in ([], ["--strict"])] == [0, 1]


def test_every_code_has_help():
    for code in CODES:
        done = run(code)
        assert (done.returncode, done.stdout.decode().split("\n")[0]) == (0, code)
        assert b"Cause: " in done.stdout and b"Fix: " in done.stdout


def test_a_misspelt_code():
    done = run("port-in-us")
    assert (done.returncode, b"did you mean port-in-use?" in done.stderr) == (2, True)


def test_ctrl_c_while_waiting_for_ranks_is_no_cancelled_job():
    log = """^CTraceback (most recent call last):
  File "main.py", line 9, in <module>
    dist.init_process_group("gloo", init_method="file:///tmp/shared", world_size=2, rank=0)
  File "/opt/lib/python3.10/site-packages/torch/distributed/distributed_c10d.py", line 932, in init_process_group
    _store_based_barrier(rank, store, timeout)
KeyboardInterrupt
"""
    assert codes(explain_text(log)) == ["missing-ranks"]
    assert codes(explain_text(log.replace("in init_process_group", "in all_reduce"))) == ["job-cancelled"]


def test_different_exceptions_are_not_counted_as_copies():
    names = ["ValueError", "KeyError", "PermissionError"]
    report = explain_text("".join(f"[rank{rank}]: {name}: oops {'!' * rank}\n" for rank, name in enumerate(names)))
    assert [name for name in names if name in " ".join(report["findings"][0]["symptoms"])] == names[1:]
