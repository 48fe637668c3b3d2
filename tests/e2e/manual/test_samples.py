"""The scene behind the sample that opens each command's page. See samples.py.

WRITE_SCREENSHOT=1 takes the picture of the HTML report again.
"""

import os
import shutil

import faults
import pytest
import samples
from explaining import REAL_LOGS
from reporting import ROOT
from samples import THIS_MACHINE, follow, on_each
from troubles import TroubledJob

STAGES_THAT_PASSED = r"^  (?:ok|skip) +(?!train ).*\n(?: {8,}.*\n)*"


def resolve_own_names_to_loopback(hosts):
    for host in hosts:
        host.resolve({host.name: "127.0.1.1"})


def write_screenshot(hosts):
    """The picture in docs/report.md."""
    assert "[slow-node] gpu3" in on_each(hosts)("ddpdoctor smoke --master gpu1 --nnodes 4 --only links --html run.html")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars", "--window-size=960,740"]
    flags += ["--blink-settings=preferredColorScheme=1", f"--screenshot={ROOT}/docs/report.png"]
    assert hosts[0].start("chromium", *flags, "run.html").wait() == 0


def test_readme(lab):
    hosts = lab.cluster(4)
    faults.advertise_ipv6(hosts[2])
    follow("README.md", on_each(hosts), r"\[address-family-mismatch\] gpu3", [THIS_MACHINE], only="check --master")


def test_check(lab):
    hosts = lab.cluster(2)
    resolve_own_names_to_loopback(hosts)
    follow("docs/check.md", on_each(hosts), r"\[loopback-address\]", [THIS_MACHINE])


@pytest.mark.unsanitized
def test_run(lab, torch_python):
    hosts = lab.cluster(2)
    resolve_own_names_to_loopback(hosts)
    shutil.copy(ROOT / "examples/tutorial_job.py", lab.folder)
    jobs_own_output = r"^(?!ddpdoctor: |step )(?:(?!ddpdoctor: ).*\n)+(?=ddpdoctor: )"
    shows = r"loopback-address.*\[index-out-of-range\] gpu2"
    follow("docs/run.md", on_each(hosts, [torch_python]), shows, [jobs_own_output], [r"\bgpu2:\d+"], attempts=3)


def test_explain(lab):
    shutil.copytree(REAL_LOGS / "exception", lab.folder / "logs")
    follow("docs/explain.md", on_each([lab.host("desk")]), r"\[rank-exception\] gpu3")


@pytest.mark.quiet
@pytest.mark.unsanitized
def test_ps(lab, torch_python, py_spy):
    hosts = lab.cluster(3)
    env = {"WORLD_SIZE": "3", "MASTER_ADDR": "gpu1", "MASTER_PORT": "29500", **py_spy}
    ranks = {host: ["env", f"RANK={rank}"] for rank, host in enumerate(hosts)}
    job = TroubledJob(hosts, torch_python, "variables", ranks=1, env=env, prefix=ranks)
    # The doctor also notes the ranks of the lab's other hosts, which it takes for containers.
    omitted = [r"^  Stack of .*\n(?:    .*\n)*", r"^.* containers .*\n"]
    varying = [r"(?<=gpu\d) +\d+", r"(?<=all_reduce)\s+\d+"]
    with job.suffering("loader", 1):
        run = on_each(hosts, [os.environ["PY_SPY"]])
        follow("docs/ps.md", run, r"\[rank-stalled\] gpu2", omitted, varying, attempts=3)


@pytest.mark.quiet
@pytest.mark.unsanitized
def test_bench(lab):
    hosts = lab.cluster(2)
    faults.shape_all(hosts)
    omitted = [r"\A(?:.*\n)*?(?=#.* out-of-place)", r"^# Single iterations(?:.*\n)*?(?=# Verdict)"]
    times_and_rates = r"(?: +[\d.]+){3}(?= +0\s)"
    fitted_time = r"(?<=bit/s)(?: +(?:[\d.]+ \w+ \+ )?size / .*| +-)?$"  # only where the sizes show one
    varying = [times_and_rates, fitted_time, r"(?<=: )\d\.\d+$"]
    follow("docs/bench.md", on_each(hosts), r"pass: ", omitted, varying, attempts=3)


@pytest.mark.quiet
@pytest.mark.unsanitized
def test_train(lab):
    loss_curve = r"^ +[\d.e-]* +[|+].*\n"
    varying = [r"\d\.\d+(?:e[+-]\d+)?(?= at |, where)", r"\d+ threads?"]
    run = on_each(lab.cluster(2))
    follow("docs/train.md", run, r"pass: ", [STAGES_THAT_PASSED, loss_curve], varying, attempts=3)


@pytest.mark.quiet
@pytest.mark.unsanitized
def test_smoke(lab):
    hosts = lab.cluster(4)
    faults.shape_all(hosts)
    faults.slow_inbound(hosts[2], "100mbit")
    faults.hide_cpu_load(hosts)
    stages_and_counters = r"(?<=\n\n)  ok +launch (?:.*\n)*?(?=\nerror\[)"
    note_on_virtual_links = r"^info\[(?:.+\n)+"
    omitted = [stages_and_counters, note_on_virtual_links]
    follow("docs/smoke.md", on_each(hosts), r"\[slow-node\] gpu3", omitted, [r"gpu\d(?= -> )"], attempts=3)
    if os.environ.get("WRITE_SCREENSHOT"):
        write_screenshot(hosts)


def test_report(lab):
    hosts = lab.cluster(2)
    hosts[0].firewall(f"ip saddr {hosts[1].address} meta l4proto tcp reject with icmp type admin-prohibited")
    on_each(hosts)("ddpdoctor check --master gpu1 --nnodes 2 --timeout 2 --json $(hostname).json")
    follow("docs/report.md", on_each(hosts[:1]), r"\[port-blocked\] gpu1", [THIS_MACHINE])


def test_only_a_change_of_wording_fails_and_can_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "ROOT", tmp_path)
    monkeypatch.delenv("WRITE_SAMPLES", raising=False)
    page = tmp_path / "page.md"
    page.write_text("Before\n\n    $ ask\n    2 ranks took 3.5 ms\n\n    pass\n\nAfter\n")
    follow("page.md", lambda _: "2 ranks took\n12 s\n\npass\n", "pass")
    for drifted in ("2 ranks needed 3.5 ms\n\npass\n", "3 ranks took 3.5 ms\n\npass\n", "pass\n"):
        with pytest.raises(AssertionError, match="WRITE_SAMPLES"):
            follow("page.md", lambda _, output=drifted: output, "pass")
    monkeypatch.setenv("WRITE_SAMPLES", "1")
    follow("page.md", lambda _: "  noise\n  noise\n\npass\n", "pass", ["^  noise\n"])
    assert page.read_text() == "Before\n\n    $ ask\n      ...\n\n    pass\n\nAfter\n"
