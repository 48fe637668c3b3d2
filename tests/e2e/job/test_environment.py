"""What each node has for the job, and who differs."""

import json
import signal

import pytest
from doctor import BINARY, BRIEF, Doctor
from jobs import Nodes
from lab import wait_for


@pytest.fixture
def nodes(lab):
    return Nodes(lab, 3)


def test_equal_nodes_pass_without_a_claim_about_pytorch(nodes):
    report = nodes.check()
    report.assert_passed()
    assert "whether PyTorch runs" in report["summary"] and "shown to work" not in report["summary"]
    environment = report["nodes"][2]["environment"]
    assert (report["nodes"][2]["pytorch"], environment["packages"]["torch"]) == ("2.13.0", "2.13.0")
    assert len(environment["script_sha256"]) == 64


def test_pytorch_is_absent_on_one_node(nodes):
    nodes.remove(nodes.hosts[1], "lib")
    assert "lacks PyTorch" in nodes.check().blames("environment-mismatch", "gpu2")["summary"]


def test_pytorch_is_absent_everywhere(nodes):
    for host in nodes.hosts:
        nodes.remove(host, "lib")
    nodes.check().blames("backend-unavailable", "gpu1", "gpu2", "gpu3")


def test_the_first_node_is_the_odd_one(nodes):
    nodes.install(nodes.hosts[0], "torch", "2.6.0")
    nodes.write(nodes.hosts[0], "train.py", "import torch # as of last week\n")
    finding = nodes.check().blames("environment-mismatch", "gpu1", severity="warning")
    assert finding["evidence"][0] == "PyTorch is 2.6.0 on gpu1, but 2.13.0 elsewhere"
    assert "SHA-256" in finding["evidence"][1]


def test_only_packages_that_the_script_imports_matter(nodes):
    for host, version in zip(nodes.hosts, ["1.0", "1.0", "2.0"], strict=True):
        nodes.install(host, "plotting", version)
    assert nodes.check()["findings"] == []
    for host in nodes.hosts:
        nodes.write(host, "train.py", "def main():\n    from plotting.axes import draw\n")
    assert "plotting" in nodes.check().blames("environment-mismatch", "gpu3", severity="warning")["summary"]


@pytest.mark.parametrize(
    ("script", "severity"),
    [
        ('"""Trains."""\nimport os, torch\nfrom layers.big import Net\n', "error"),
        ("import os\nos.environ['A'] = os.getenv('B', '1')\nN = 3\nimport layers\n", "error"),
        ("import os\nos.system('pip install layers')\nimport layers\n", "warning"),
        ("try:\n    import layers\nexcept ImportError:\n    pass\n", "warning"),
        ("import sys\nsys.path.append('elsewhere')\nimport layers\n", "warning"),
    ],
)
def test_an_absent_package_is_an_error_only_where_the_import_must_fail(nodes, script, severity):
    for host in nodes.hosts:
        nodes.write(host, "train.py", script)
    for host in nodes.hosts[:2]:
        nodes.install(host, "layers", "1.0")
    assert "layers" in nodes.check().blames("environment-mismatch", "gpu3", severity=severity)["summary"]


def test_the_script_is_missing_on_one_node(nodes):
    nodes.remove(nodes.hosts[2], "train.py")
    nodes.check().blames("path-missing", "gpu3")


def test_a_module_is_found_without_running_its_package(nodes):
    for host in nodes.hosts[1:]:
        nodes.install(host, "trainer", "1.0")
        nodes.write(host, "lib/trainer/fit.py")
    nodes.check(command="python3 -um trainer.fit").blames("path-missing", "gpu1")


def test_a_script_that_doesnt_compile(nodes):
    nodes.write(nodes.hosts[1], "train.py", "import torch\nkey = 'swordfish\n")
    report = nodes.check()
    assert "line 2" in report.blames("invalid-file", "gpu2")["summary"] and "swordfish" not in json.dumps(report)


def test_the_launcher_is_not_on_one_nodes_path(nodes):
    for host in nodes.hosts[:2]:
        host.sh(f"ln -s /usr/bin/python3 {nodes.own}/python")
    assert (
        "own/python"
        in nodes.check(command="own/python own/train.py").blames("environment-mismatch", "gpu3")["evidence"][0]
    )


@pytest.mark.parametrize("words", ["--data-dir own/set", "--train_file=own/set/a", "data.root=own/set", "own/set"])
def test_a_data_set_on_some_nodes_only(nodes, words):
    for host in nodes.hosts[:2]:
        nodes.write(host, "set/a")
    assert (
        "own/set"
        in nodes.check("--lr", "0.1", *words.split()).blames("path-missing", "gpu3", severity="warning")["summary"]
    )


def test_a_mount_point_without_its_file_system(nodes):
    for host in nodes.hosts:
        nodes.write(host, "set/a")
    nodes.remove(nodes.hosts[1], "set/a")
    assert "empty" in nodes.check("--data", "own/set").blames("path-missing", "gpu2", severity="warning")["summary"]


def test_outputs_and_names_are_no_alarm(nodes):
    for name in ("runs/1/last.pt", "logs/events", "notes.txt"):
        nodes.write(nodes.hosts[0], name)
    words = "--output_dir own/runs --log-dir=own/logs --model org/name --dataset cifar10 --notes own/notes.txt"
    nodes.check(*words.split(), "--load", "./new", "--save", "./new").assert_passed()


def test_an_input_file_that_no_node_has(nodes):
    report = nodes.check("--config-name", "big.yaml", "--train_file", "data/train.json")
    assert [each["summary"] for each in report["findings"]] == [
        '"data/train.json" (--train_file) is missing on gpu[1-3]'
    ]


def test_no_argument_gets_into_a_report_unless_it_is_a_path(nodes):
    nodes.remove(nodes.hosts[1], "train.py")
    secrets = ["tiger.lily", "/aGVsbG8/d29ybGQ", "river/stone", "blue.moon", "red.kite"]
    words = [secrets[0], "--api-key", secrets[1], "--data", secrets[2], f"--x={secrets[3]}"]
    report = nodes.check("-v", *words, command=f"env HUB={secrets[4]} python3 own/train.py")
    assert [each for each in secrets if each in json.dumps(report) + report.text] == []


def test_an_interpreter_that_hangs_leaves_it_incomplete(lab):
    (host,) = lab.cluster(1)
    (lab.folder / "python").write_text("#!/bin/sh\nexec sleep 99\n")
    (lab.folder / "python").chmod(0o755)
    report = Doctor(host, "./python", "train.py", timeout=BRIEF).report()
    assert report["verdict"] == "incomplete" and "the interpreter" in report["summary"]
    wait_for(lambda: not host.pids(), 10)


def test_ranks_that_are_left_over_are_mentioned(nodes):
    variables = {"RANK": "5", "WORLD_SIZE": "8", "TORCHELASTIC_RUN_ID": "old"}
    rank = nodes.hosts[1].start("python3", "-c", "import time; print(flush=True); time.sleep(99)", env=variables)
    wait_for(lambda: rank.out)
    report = nodes.check()
    report.assert_passed()
    assert report.found("info") == [("orphan-process", ["gpu2"])] and f"pid {rank.pid}" in report.text
    assert rank.popen.poll() is None
    rank.popen.send_signal(signal.SIGKILL)


def test_without_a_command_the_last_line_says_how_to_include_pytorch(lab):
    process = lab.cluster(1)[0].start(BINARY, "check")
    assert process.wait() == 0 and "PyTorch (add your launch command" in " ".join(process.out.split())
