"""Sweeps in real Gloo: the table, its values, bad input, and faults in mid-run."""

import csv
import os
import re
import shlex
import signal
import sys

import faults
import pytest
from doctor import BINARY, BRIEF, Doctor, Job, agreed, assert_nothing_left, gloo_rank, rank_env, slow
from lab import wait_for

QUICK = ["-b", "4K", "-e", "4K", "-n", 2]
ENDLESS = ["-b", "1M", "-e", "1M", "-n", 5, "-N", 0]


def bench(hosts, *flags, **options):
    return Job(hosts).start(*flags, command="bench", **options)


def table(text):
    """The rows, as a scraper of nccl-tests reads them."""
    rows = [line.split() for line in text.splitlines() if not line.startswith("#")]
    assert all(len(row) == 13 for row in rows), text
    return rows


def test_with_no_flags_it_sweeps_allreduce_on_this_machine(lab):
    host = lab.host("laptop")
    process = host.start(BINARY, "bench")
    assert process.wait() == 0
    rows = table(process.out)
    assert [rows[0][:5], rows[-1][0]] == [["8", "2", "float", "sum", "-1"], str(32 << 20)]
    assert "All ranks are on one node" in process.out
    assert process.err == ""
    assert_nothing_left([host])


def test_table_csv_and_json_agree_on_every_node(lab):
    sheet = lab.new_file("csv")
    doctors = bench(lab.cluster(3), "all_reduce", *shlex.split("-b 1K -e 1M -f 32 --gradient-size 1G --csv"), sheet)
    report = agreed(doctors)
    assert report["command"] == "bench"
    assert len({doctor.process.out for doctor in doctors}) == 1
    text = doctors[0].process.out
    rows = table(text)
    halves = [row[half] for row in report["bench"]["rows"] for half in ("out_of_place", "in_place")]
    cells = [(int(row[0]), *map(float, row[start : start + 4])) for row in rows for start in (5, 9)]
    with sheet.open() as file:
        for (size, time, algbw, busbw, wrong), half, line in zip(cells, halves, csv.DictReader(file), strict=True):
            assert algbw == pytest.approx(size / time / 1e3, rel=0.006)
            assert busbw == pytest.approx(algbw * 4 / 3, rel=0.011)
            assert float(line["busbw"]) == pytest.approx(half["busbw"], rel=1e-4) == pytest.approx(busbw, rel=0.006)
            assert wrong == half["wrong"] == 0
            assert 0 < half["p50_us"] <= half["p99_us"]
    average = float(re.search(r"^# Avg bus bandwidth\s*: (\S+)", text, re.MULTILINE)[1])
    assert average == pytest.approx(sum(half["busbw"] for half in halves) / len(halves), rel=1e-4)
    assert "# Out of bounds values : 0 OK" in text
    assert "A training step's allreduce of 1 GiB" in text


@pytest.mark.parametrize(
    ("ranks", "flags", "rows"),
    [
        (3, "all -d all -o all -b 10007 -e 10007", 211),
        (1, "all -o avg -b 1K -e 1K", 10),
        (2, "all -b 1 -e 5M -f 2000 -d half -o avg", 28),
        (5, "broadcast reduce gather scatter -r -1 -b 3M -e 3M -d int8", 20),
        (6, "allreduce --algorithm bcube -b 4 -e 1M -f 13 -o avg,prod", 10),
        (2, "sendrecv barrier -b 1K -e 1K -z 1 -m 3 -c 2 -a 3 -N 2 -T 0", 4),
        (2, "broadcast -b 1K -e 1K -z 3 -a 0", 1),
    ],
)
def test_every_result_is_right(lab, ranks, flags, rows):
    doctor = Doctor(lab.host("laptop"), "-g", ranks, "-n", 1, "-w", 0, *flags.split(), command="bench")
    report = agreed([doctor])
    report.assert_passed()
    assert report["bench"]["ranks"] == ranks
    wrong = [(row[8], row[12]) for row in table(doctor.process.out) if row[2] != "none"]
    assert set(wrong) == {("0", "0")}
    assert len(report["bench"]["rows"]) == rows


def test_unchecked_results_are_not_shown_as_right(lab):
    doctor = Doctor(lab.host("laptop"), *QUICK, "-c", 0, command="bench")
    assert "no values were checked" in agreed([doctor])["summary"]
    assert table(doctor.process.out)[0][8] == "N/A"


def test_unequal_ranks_on_nodes_that_only_name_the_master(lab):
    flags = ["alltoall", *QUICK, "--master", "gpu1", "--nnodes", 2, "--nproc-per-node"]
    report = agreed([Doctor(host, *flags, i + 1, command="bench") for i, host in enumerate(lab.cluster(2))])
    assert report["bench"]["ranks"] == 3


@pytest.mark.parametrize("blocking", [0, slow(3)])
@pytest.mark.quiet
def test_no_figure_exceeds_what_a_shaped_link_carries(lab, blocking):
    hosts = lab.cluster(2)
    for host in hosts:
        host.shape("eth0", "200mbit")
    result = agreed(
        bench(hosts, "allreduce", "broadcast", "gather", "-b", "8M", "-e", "8M", "-n", 1, "-w", 0, "-z", blocking)
    )["bench"]
    rates = [row[half]["busbw"] for row in result["rows"] for half in ("out_of_place", "in_place")]
    # The shaper lets a burst of 256 KiB through at once.
    assert max(*rates, result["point_to_point"]) < 0.025 * 1.07
    assert {series["loss"] for series in result["series"]} <= {"link", "both"}


def test_a_message_that_outlasts_the_timeout_is_no_hang(lab):
    hosts = lab.cluster(2)
    for host in hosts:
        host.shape("eth0", "100mbit")
    flags = ["broadcast", "-b", "32M", "-n", 1, "-w", 0, "-c", 0]
    agreed(bench(hosts, *flags, timeout=2)).assert_passed()


@pytest.mark.quiet
def test_slow_link_is_named(lab):
    hosts = lab.cluster(4)
    for host in hosts:
        host.shape("eth0", "30mbit" if host.name == "gpu2" else "300mbit")
    agreed(bench(hosts, *QUICK)).blames("slow-link", "gpu2", severity="warning")


def test_gate(lab):
    host = lab.host("laptop")
    agreed([Doctor(host, *QUICK, "--min-busbw", "1e-9", command="bench")]).assert_passed()
    agreed([Doctor(host, *QUICK, "--min-busbw", 5000, command="bench")]).blames("low-bandwidth")


def test_wrong_value_names_rank_element_and_the_node_that_damaged_it(lab):
    hosts = lab.cluster(3)
    faults.corrupt_large_packets(hosts[1])
    doctors = bench(hosts, "broadcast", "-r", 1, "-b", 8, "-e", "8K", "-f", 1024, "-n", 1, timeout=BRIEF)
    report = agreed(doctors)
    assert report.found("error") == [("data-corruption", ["gpu2"])]  # the card may be slow too
    finding = report.finding("data-corruption")
    small, large = table(doctors[0].process.out)
    assert small[8] == "0" != large[8]
    assert re.search(r"element \d+ on rank [02] ", finding["evidence"][-1])
    assert "# Out of bounds values : 2 FAILED" in doctors[0].process.out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-b 0", "--minbytes"),
        ("-b 2M -e 1M", "above the largest"),
        ("-b 1X", "K, M or G"),
        ("-e 9999T", "1 TiB"),
        ("-d flaot", "did you mean float"),
        ("-o mulsum", "unknown operation"),
        ("alreduce", "did you mean allreduce"),
        ("broadcast -r 2 -g 2", "ranks 0 to 1"),
        ("./all_reduce_perf --min-busbw 500", "unknown collective"),
        ("-n 0", "--iters"),
        ("-b 1 -e 1G -i 1", "more than 10000 rows"),
        ("-G 1", "-G and -R are not supported with Gloo"),
        ("-t 2", "-t (--nthreads) is not supported with any value but 1"),
        ("--report_cputime=1", "-C (--report-cputime) is not supported"),
        ("--algorithm tree", "ring or bcube"),
        ("--min-busbw nan", "GB/s"),
        ("broadcast --gradient-size 1G", "needs allreduce"),
        ("--json out --csv ./out", "same file"),
    ],
)
def test_bad_sweep_gets_one_line_and_exit_code_2(lab, arguments, words):
    process = lab.host("laptop").start(BINARY, "bench", *shlex.split(arguments))
    assert process.wait() == 2
    (line,) = (process.out + process.err).splitlines()
    assert words in line


@pytest.mark.parametrize(("command", "flags"), [("bench", ["-e", "2M"]), ("check", [])])
def test_different_sweeps_are_refused_before_any_traffic(lab, command, flags):
    hosts = lab.cluster(3)
    doctors = [Doctor(hosts[rank], "-e", "1M", command="bench", env=rank_env(rank, 3)) for rank in (0, 2)]
    report = agreed([*doctors, Doctor(hosts[1], *flags, command=command, env=rank_env(1, 3))])
    assert report.blames("collective-mismatch", "gpu2")["evidence"]
    assert int(hosts[1].sh("cat /sys/class/net/eth0/statistics/tx_bytes")) < 100_000


def test_root_outside_a_group_whose_size_only_the_meeting_shows(lab):
    flags = ["broadcast", "-r", 2, "--master", "gpu1", "--nnodes", 2]
    agreed([Doctor(host, *flags, command="bench") for host in lab.cluster(2)]).blames("invalid-sweep")


def test_group_that_cannot_form_gets_the_diagnosis_of_check(lab):
    hosts = lab.cluster(3)
    faults.advertise_ipv6(hosts[2])
    doctors = bench(hosts)
    report = agreed(doctors)
    assert report.blames("address-family-mismatch", "gpu3")["fix"]["verified"]
    assert report.stage("bench")["status"] == "skipped"
    assert (doctors[0].process.out, report["bench"]) == ("", None)
    assert "GLOO_SOCKET_IFNAME=eth0" in doctors[0].process.err


@pytest.mark.unsanitized
def test_sizes_that_do_not_fit_in_memory(lab):
    hosts = lab.cluster(2)
    limited = ["prlimit", f"--as={400 << 20}"]

    def run(*flags):
        return [
            Doctor(host, *flags, "-n", 1, command="bench", env=rank_env(rank, 2), prefix=limited if rank else [])
            for rank, host in enumerate(hosts)
        ]

    doctors = run("-b", "32M", "-e", "1G", "-f", 2)
    agreed(doctors).blames("host-out-of-memory", "gpu2", severity="warning")
    assert [row[0] for row in table(doctors[0].process.out)] == [str(32 << 20)]
    assert "# Reducing maxBytes" in doctors[0].process.out
    agreed(run("-b", "1G")).blames("host-out-of-memory", "gpu2")


def test_hang_reports_its_size_and_keeps_the_rows_before(lab):
    hosts = lab.cluster(2)
    doctors = bench(hosts, "-b", "1M", "-e", "9M", "-i", "8M", "-n", 1000, "-w", 0, "-c", 0, timeout=BRIEF)
    wait_for(lambda: table(doctors[1].process.out), 100)
    hosts[1].firewall("tcp sport > 32767 tcp dport > 32767 drop")
    report = agreed(doctors)
    assert f"size {9 << 20} " in report.blames("collective-timeout")["evidence"][0]
    assert [row["size"] for row in report["bench"]["rows"]] == [1 << 20]
    assert "Avg bus bandwidth" not in doctors[0].process.out
    assert_nothing_left(hosts)


@pytest.mark.parametrize("victim", ["coordinator", "follower", "rank"])
@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, "peer-died"), (signal.SIGSTOP, "rank-stalled")])
def test_losing_a_process_in_mid_sweep(lab, victim, number, code):
    hosts = lab.cluster(3)
    doctors = bench(hosts, *ENDLESS, timeout=5)
    wait_for(lambda: all(table(doctor.process.out) for doctor in doctors))
    lost = doctors[0 if victim == "coordinator" else 2]
    os.kill(gloo_rank(lost) if victim == "rank" else lost.process.pid, number)
    for doctor in doctors:
        if doctor is not lost:
            report = doctor.report()
            assert report.found("error")[0] == (code, [lost.host.name])
            assert "The sweep stopped at allreduce" in report["findings"][0]["evidence"][0]
            assert len(table(doctor.process.out)) == len(report["bench"]["rows"]) > 0


def test_ctrl_c_ends_an_endless_sweep_with_its_rows(lab):
    host = lab.host("laptop")
    doctor = Doctor(host, *ENDLESS, command="bench")
    wait_for(lambda: table(doctor.process.out))
    os.killpg(doctor.process.pid, signal.SIGINT)
    report = doctor.report()
    assert report["verdict"] == "incomplete"
    assert report["bench"]["rows"]
    assert "# Avg bus bandwidth" in doctor.process.out
    assert_nothing_left([host])


def test_progress_line_on_a_terminal(lab):
    on_a_terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    process = lab.host("laptop").start(sys.executable, "-c", on_a_terminal, BINARY, "bench", "-e", 32)
    process.wait()
    assert "Row 2 of 2: allreduce float sum, 32 B" in process.out


def test_table_that_cannot_be_written(lab):
    process = lab.host("laptop").start("sh", "-c", '"$0" bench -e 8 > /dev/full', BINARY)
    assert process.wait() == 2
    assert "can't write the output" in process.err


def test_under_torchrun_one_worker_speaks(lab, torch_python):
    torchrun = [torch_python, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "--no-python"]
    process = lab.cluster(1)[0].start(*torchrun, BINARY, "bench", *QUICK, "--csv", "-")
    assert process.wait() == 0, process.err
    assert [line["placement"] for line in csv.DictReader(process.out.splitlines())] == ["out_of_place", "in_place"]


@pytest.mark.parametrize(
    ("setting", "is_refused"),
    [
        ("SPLIT_MASK=seven", True),
        ("SPLIT=MOD 0", True),
        ("DEVICE=1", True),
        ("MIN_BW=100", True),
        ("SPLIT_MASK=0x0", False),
        ("SPLIT=AND 0x0", False),
        ("VERSION=2.13.9", False),
    ],
)
def test_nccl_tests_variables_are_refused_where_they_would_change_the_result(lab, setting, is_refused):
    name, value = f"NCCL_TESTS_{setting}".split("=")
    process = lab.cluster(1)[0].start(BINARY, "bench", *QUICK, env={name: value})
    assert process.wait() == (2 if is_refused else 0), process.err
    assert (name in process.err, len(table(process.out))) == (is_refused, 0 if is_refused else 1)
