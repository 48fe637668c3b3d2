"""The doctor and the real PyTorch must read thousands of random launches alike."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from doctor import BINARY
from lab import LONGEST_WAIT
from random_launches import Launches

TRANSPORTS = ["", "TCP", "LINUX", "UV", "tcp", "APPLE", "WIN32", "TCP ", "TCP_TLS", "IBVERBS"]


@pytest.fixture(scope="module")
def cases():
    launches = Launches(int(os.environ.get("LAUNCH_SEED", "1")))
    return {
        "launches": [launches.launch() for _ in range(4000)],
        "backends": sorted({launches.backend() for _ in range(2000)}),
        "transports": TRANSPORTS,
    }


@pytest.fixture(scope="module")
def pytorch(cases, torch_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launches")
    (folder / "cases.json").write_text(json.dumps(cases))
    command = [torch_python, "-B", Path(__file__).parents[1] / "ask_pytorch.py", "cases.json"]
    done = subprocess.run(command, cwd=folder, env={}, stdout=subprocess.PIPE, check=True, timeout=3 * LONGEST_WAIT)
    return json.loads(done.stdout)


def doctors_readings(launches, cpus=1):
    lines = "".join(
        json.dumps({"words": ["check", *words], "env": env, "cpus": cpus}) + "\n" for words, env in launches
    )
    tool = Path(BINARY).parent / "tests/read_launches"
    done = subprocess.run([tool], input=lines, stdout=subprocess.PIPE, text=True, check=True, timeout=LONGEST_WAIT)
    return [json.loads(line) for line in done.stdout.splitlines()]


def can_pass(ours):
    """On a machine without a GPU, as PyTorch is asked."""
    return not ours["errors"] and not ours["untested"] and not ours["needs_gpu"]


def can_form(theirs):
    """Whether torchrun took the settings, and nodes that are all given them can then find each other."""
    if "error" in theirs:
        return False
    if theirs["rendezvous"] == "static" and (theirs["port"] == 0 or not 0 <= theirs["node_rank"] < theirs["nodes"]):
        return False
    is_private = theirs["draws_id"] or theirs.get("port") == 0 or theirs.get("file") == ""
    return not is_private or theirs["least_nodes" if theirs["is_standalone"] else "nodes"] == 1


def differing_values(ours, theirs):
    if theirs["is_standalone"]:
        wanted = {"nodes": 1, "launcher": "torchrun_c10d", "port": 0, "ranks": theirs["ranks"]}
        # With no launch setting at all, the doctor tests this machine with ranks of its own choice.
        if ours["launcher"] == "alone":
            return {} if (theirs["nodes"], theirs["ranks"]) == (1, 1) else {"launcher": "alone"}
    else:
        wanted = {"host": "", "port": 0, "file": "", "node_rank": None, "local_addr": ""}
        wanted |= {key: theirs[key] for key in (*wanted, "least_nodes", "nodes", "ranks") if key in theirs}
        wanted["launcher"] = "torchrun_" + theirs["rendezvous"]
        if "hosts" in theirs and (ours["is_host"] is not False) != theirs["hosts"]:
            return {"is_host": theirs["hosts"]}
        if not theirs["draws_id"] and (ours["id"] or "none") != theirs["id"]:
            return {"id": theirs["id"]}
    return {key: value for key, value in wanted.items() if ours[key] != value}


def disagreement(ours, theirs):
    if can_pass(ours) and "ambiguous option" in theirs.get("error", ""):
        # Some versions of argparse stumble over the script's own arguments, of which the doctor only warns in a note.
        return not any("ambiguous" in note for note in ours["notes"])
    if can_pass(ours) != can_form(theirs):
        return True
    return can_pass(ours) and differing_values(ours, theirs)


def test_command_lines_and_variables(cases, pytorch):
    readings = doctors_readings(cases["launches"], pytorch["cpus"])
    every = list(zip(cases["launches"], readings, pytorch["launches"], strict=True))
    wrong = sorted((each for each in every if disagreement(*each[1:])), key=lambda each: len(str(each[0])))
    assert not wrong, f"{len(wrong)} differ:\n" + "\n".join(map(str, wrong[:10]))
    assert 0.3 < sum(map(can_form, pytorch["launches"])) / len(every) < 0.7


def test_back_ends(cases, pytorch):
    readings = doctors_readings([([f"--backend={backend}"], {}) for backend in cases["backends"]])
    for backend, ours, theirs in zip(cases["backends"], readings, pytorch["backends"], strict=True):
        assert can_pass(ours) == ("error" not in theirs), (backend, ours, theirs)
        if ours["errors"]:
            continue
        # What needs a GPU can't be started here, but must be read alike.
        if ":" in backend:
            assert ours["backends_by_device"] == theirs["by_device"], backend
        elif backend != "undefined":
            assert set(ours["backends"]) == set(theirs["by_device"].values()), backend
    assert min(sum(map(can_pass, readings)), sum(each["needs_gpu"] for each in readings)) >= 20


def test_transports(pytorch):
    readings = doctors_readings([([], {"GLOO_DEVICE_TRANSPORT": name}) for name in TRANSPORTS])
    for name, ours, works in zip(TRANSPORTS, readings, pytorch["transports"], strict=True):
        assert can_pass(ours) == works, (name, ours)
