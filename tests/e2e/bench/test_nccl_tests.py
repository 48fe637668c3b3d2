"""Scripts and parsers that were written for nccl-tests."""

import re

import faults
import pytest
from doctor import BINARY, Doctor, Job, agreed
from gpus import doubles

DEFAULTS = "-t 1 -p 0 -y 0 -G 0 -C 0 -S 0 -R 0 -D 0 -V 16 -M 0 -u 0 -z 0 -T 0 -a 1 -m 1 -N 1"
RANK = re.compile(r"^#  Rank +(\d+) Group +(\d+) Pid +(\d+) on +(\S+) device +\d+ \[[\w:]+\] \S", re.MULTILINE)


def rows_in(output):
    """As SuperBench finds them: after the last "out-of-place", and with the columns counted from the end."""
    lines = output.splitlines()
    first = max(n for n, line in enumerate(lines) if "out-of-place" in line)
    last = max(n for n, line in enumerate(lines) if "Out of bounds values" in line)
    titles = next(line for line in lines[first:last] if "time" in line and "busbw" in line).split()[1:]
    from_end = titles[::-1].index("busbw") + 1
    cells = [line.split() for line in lines[first + 1 : last]]
    return {int(row[titles.index("size")]): float(row[-from_end]) for row in cells if row[0].isdigit()}


def test_through_a_link_with_its_default_valued_flags(lab):
    link = lab.folder / "all_gather_perf"
    link.symlink_to(BINARY)
    process = lab.host("laptop").start(link, *f"-b 1K -e 64K -f 2 -g 2 -c 0 -n 3 -w 1 -d float {DEFAULTS}".split())
    assert process.wait() == 0, process.err
    rows = rows_in(process.out)
    assert list(rows) == [1024 << n for n in range(7)] and min(rows.values()) > 0
    assert process.out.startswith("# nccl-tests version ") and "starting: all_gather_perf\n" in process.out
    assert process.out.count("out-of-place") == 1
    ranks = RANK.findall(process.out)
    assert [each[:2] for each in ranks] == [("0", "0"), ("1", "0")] and len({each[2] for each in ranks}) == 2


def test_a_link_has_the_sizes_and_the_one_rank_of_nccl_tests(lab):
    link = lab.folder / "all_reduce_perf"
    link.symlink_to(BINARY)
    process = lab.host("laptop").start(link, "-n", 1)
    assert process.wait() == 0, process.err
    assert list(rows_in(process.out)) == [32 << 20] and len(RANK.findall(process.out)) == 1


@pytest.mark.parametrize(
    ("variable", "flags", "groups"),
    [
        ("SPLIT_MASK=0x1", "--nproc-per-node 2", "010101"),
        ("SPLIT=div 0b10", "-g 2", "000011"),
        ("SPLIT=% 4", "--nproc-per-node 2", "012301"),
    ],
)
def test_a_split(lab, variable, flags, groups):
    name, value = f"NCCL_TESTS_{variable}".split("=")
    line = f"--master gpu1 --nnodes 3 allgather allreduce -b 48K -e 48K -n 2 {flags}".split()
    doctors = [Doctor(host, *line, command="bench", env={name: value}) for host in lab.cluster(3)]
    report = agreed(doctors)
    report.assert_passed()
    assert "".join(each[1] for each in RANK.findall(doctors[0].process.out)) == 2 * groups
    ranks = groups.count("0")
    gathered, reduced = report["bench"]["rows"]
    assert gathered["count"] == 12288 // ranks and reduced["in_place"]["wrong"] == 0
    assert reduced["in_place"]["busbw"] == pytest.approx(reduced["in_place"]["algbw"] * 2 * (ranks - 1) / ranks)


@pytest.mark.parametrize(
    ("flags", "version", "calls"),
    [
        ("-G 3", 22809, {"cuGraphLaunch 5": 3 * 8, "cuGraphLaunch 1": 8}),
        ("-R 1", 22809, {"ncclCommRegister": 4}),
        ("-R 2", 22809, {"ncclCommWindowRegister": 4}),
        ("-R 2", 22605, {"ncclCommRegister": 4}),
    ],
)
def test_graphs_and_registered_buffers(lab, flags, version, calls):
    """Two ranks time two sizes in two placements. Each registers two buffers, and again when they grow."""
    made = lab.new_file("calls")
    env = doubles(f"calls={made}", NCCL_DOUBLE=f"version={version}")
    report = Job(lab.cluster(2), **env).check(*f"-b 4K -e 8M -f 2048 -n 5 {flags}".split(), command="bench")
    assert not report.found("error") and [row["in_place"]["wrong"] for row in report["bench"]["rows"]] == [0, 0]
    lines = made.read_text().splitlines()
    counts = {line: lines.count(line) for line in lines}
    assert {line: count if "Graph" in line else min(count, 4) for line, count in counts.items()} == calls


@pytest.mark.quiet
def test_a_slow_hop_is_traced_to_its_end(lab):
    hosts = lab.cluster(4)
    faults.shape_all(hosts)
    faults.slow_inbound(hosts[2], "140mbit")
    report = Job(hosts).check("-b", "4K", "-e", "4K", command="bench")
    report.blames("slow-link", "gpu3", severity="warning")


def test_report_writes_the_rows_and_has_one_figure_for_each(lab):
    (host,) = lab.cluster(1)
    saved, sheet = lab.new_file("json"), lab.new_file("csv")
    assert host.start(BINARY, "bench", "-b", "1M", "-e", "1M", "--json", saved, "--csv", sheet).wait() == 0

    def shown(flag):
        process = host.start(BINARY, "report", saved, flag, "-")
        assert process.wait() == 0
        return process.out

    assert shown("--csv") == sheet.read_text()
    gauge = float(re.search(r"^ddpdoctor_bus_bytes\S+ .* (\S+)$", shown("--prometheus"), re.MULTILINE)[1]) / 1e9
    cells = [float(each) for each in re.findall(r"<td>(\d+\.\d+)</td>", shown("--html"))]
    assert cells == [pytest.approx(gauge, rel=0.006)] * 2


@pytest.mark.quiet
def test_the_slowest_group_of_a_split_is_held_to_the_bar(lab):
    hosts = lab.cluster(4)
    faults.shape_all(hosts)
    hosts[3].shape("eth0", "50mbit")
    flags = ["-b2M", "-e2M", "-n1", "-w0", "-c0", "--min-busbw=70Mbit/s"]
    report = Job(hosts, NCCL_TESTS_SPLIT="MOD 2").check(*flags, command="bench")
    assert report.found("error") == [("low-bandwidth", [])]
