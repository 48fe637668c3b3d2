import os

import pytest
from lab import Lab, obstacle


def skip_outside_ci(reason):
    if os.environ.get("CI"):
        pytest.fail(f"this test must run in CI: {reason}")
    pytest.skip(reason)


@pytest.fixture
def lab(tmp_path):
    if reason := obstacle():
        skip_outside_ci(reason)
    with Lab(tmp_path) as built:
        yield built


@pytest.fixture(scope="session")
def torch_python():
    python = os.environ.get("TORCH_PYTHON")
    if not python:
        skip_outside_ci("TORCH_PYTHON does not name a Python that has PyTorch")
    return python
