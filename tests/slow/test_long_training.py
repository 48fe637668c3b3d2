"""Training runs that take minutes."""

import json
import os
import subprocess

import pytest
from datasets import FASHION
from doctor import BINARY


def train(*flags):
    command = [BINARY, "train", "--standalone", "--backend=gloo", "--json=-", *flags]
    done = subprocess.run(command, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, timeout=1800)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)["train"]


@pytest.mark.parametrize("seed", range(20))
def test_the_default_run_passes_with_any_seed(seed):
    assert train("--nproc-per-node=2", f"--seed={seed}")["accuracy"] > 0.9


@pytest.mark.parametrize("model", ["resnet8", "resnet20", "resnet18", "resnet50"])
def test_the_smallest_run_that_is_judged_clears_the_bar_with_room(model):
    result = train("--nproc-per-node=1", f"--model={model}", f"--batch-size={64 if model == 'resnet50' else 32}")
    assert result["accuracy"] > result["accuracy_bar"] + 0.15


def test_resnet20_learns_fashion_mnist_in_one_epoch():
    result = train("--nproc-per-node=2", "--model=resnet20", f"--data={FASHION}", "--epochs=1", "--batch-size=64")
    assert result["steps"] == 468
    assert result["accuracy"] >= 0.88
