"""Runs the real binary on lab hosts, and reads its reports."""

import json
import os
from pathlib import Path

import pytest
from catalogue import note_findings
from lab import wait_for

BINARY = str(Path(os.environ.get("DDPDOCTOR", Path(__file__).parents[2] / "build/ddpdoctor")).resolve())
EXIT_CODES = {"pass": 0, "warn": 0, "fail": 1, "incomplete": 3}
PATIENT = 20  # seconds, for runs that have no silence to wait out and so never use them
BRIEF = 3


def slow(*case):
    """A case of a test that is left to the slow suite."""
    return pytest.param(*case, marks=pytest.mark.slow)


class Doctor:
    def __init__(self, host, *flags, env=None, timeout=PATIENT, command="check", prefix=(), program=BINARY, **options):
        self.file = host.lab.new_file("json")
        # Beside other tests, a virtual link really is slow at times.
        noise = ["--ignore=slow-link"] if command == "bench" and not host.lab.is_quiet else []
        line = [*prefix, program, command, "--json", self.file, "--timeout", timeout, *noise, *flags]
        self.process = host.start(*line, env=env, **options)
        self.host = host

    def report(self):
        code = self.process.wait()
        assert self.file.exists(), self.process.err
        report = Report(json.loads(self.file.read_text()), self.process.out + self.process.err)
        assert code == EXIT_CODES[report["verdict"]], report
        self.host.lab.reports.append(self.file)
        return report


class Report(dict):
    def __init__(self, fields, text):
        super().__init__(fields)
        self.text = text
        note_findings(self)

    def __repr__(self):
        return self.text

    def found(self, severity):
        return [(each["code"], each["nodes"]) for each in self["findings"] if each["severity"] == severity]

    def finding(self, code):
        (match,) = [each for each in self["findings"] if each["code"] == code]
        return match

    def blames(self, code, *nodes, severity="error"):
        """Asserts that this is the only error or warning, and returns it."""
        assert self.found(severity) == [(code, list(nodes))], self
        assert not self.found("warning" if severity == "error" else "error"), self
        return self.finding(code)

    def assert_passed(self):
        assert self["verdict"] == "pass", self

    def fix_for(self, host):
        changes = {}
        for finding in self["findings"]:
            changes.update(finding["fix"]["env"].get(host.name, {}))
        return changes

    def stage(self, name):
        (match,) = [each for each in self["stages"] if each["name"] == name]
        return match


def agreed(doctors):
    """The group's report, after checking that every member has the same one and left nothing behind."""
    reports = [doctor.report() for doctor in doctors]
    if os.environ.get("SHOW_REPORTS"):
        print(reports[0])
    for report in reports:
        assert (report["verdict"], report["findings"]) == (reports[0]["verdict"], reports[0]["findings"])
    return reports[0]


def rank_env(rank, size, **changes):
    env = {"RANK": str(rank), "WORLD_SIZE": str(size), "MASTER_ADDR": "10.7.0.1", "MASTER_PORT": "29500", **changes}
    return {name: value for name, value in env.items() if value is not None}


class Job:
    """One rank a host, launched through variables."""

    def __init__(self, hosts, **everywhere):
        self.env = {host: rank_env(rank, len(hosts), **everywhere) for rank, host in enumerate(hosts)}

    def change(self, host, **changes):
        self.env[host] = {name: value for name, value in {**self.env[host], **changes}.items() if value is not None}
        return self

    def start(self, *flags, **options):
        return [Doctor(host, *flags, env=env, **options) for host, env in self.env.items()]

    def check(self, *flags, **options):
        return agreed(self.start(*flags, **options))

    def apply_fixes(self, report):
        assert all(each["fix"]["verified"] for each in report["findings"] if each["severity"] == "error"), report
        for host in self.env:
            self.change(host, **report.fix_for(host))
        return self

    def assert_cured_by(self, report):
        self.apply_fixes(report).check().assert_passed()


def wait_for_listener(host, port):
    wait_for(lambda: host.sh(f"ss -Hltn sport = {port}"))


def assert_nothing_left(hosts):
    for host in hosts:
        wait_for(lambda host=host: not host.pids(), 10)
        assert host.sh("ss -Hltn") == ""


def gloo_rank(doctor):
    """The pid of the doctor's Gloo rank: its only child with threads."""
    for pid in doctor.host.pids():
        try:
            if pid != doctor.process.pid and len(os.listdir(f"/proc/{pid}/task")) > 1:
                return pid
        except OSError:
            continue
    return None


def start_smoke(hosts, *flags, odd=None, env=None, **options):
    """`odd` maps a host to variables of its own."""
    group = ["--master", hosts[0].address, "--nnodes", len(hosts)]
    envs = [(odd or {}).get(host, env) for host in hosts]
    return [Doctor(h, *group, *flags, command="smoke", env=e, **options) for h, e in zip(hosts, envs, strict=True)]


def smoke(hosts, *flags, **options):
    return agreed(start_smoke(hosts, *flags, **options))


def fitness(report):
    return tuple(",".join(report["smoke"][key]) for key in ("good", "bad", "undetermined"))
