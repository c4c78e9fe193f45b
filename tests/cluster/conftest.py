import contextlib
import os
import subprocess
import sys
import time

import psutil
import pytest

from line_spark import Embeddings
from line_spark.demo import planted
from tests.helpers import ROOT, purity, run

CONDA = ROOT / ".tools/conda/bin"
QUICK = ["--dim=16", "--order=2", "--samples=1M", "--shards=2", "--threads=1"]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)


def kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [
            psutil.Process(process.pid),
            *psutil.Process(process.pid).children(recursive=True),
        ]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def assert_trained(store):
    result = Embeddings.open(store)
    assert purity(result.vectors, result.ids % 4) > 0.95
    return result


@pytest.fixture
def serve(tmp_path):
    """Starts servers, and ends them after the test."""
    started = []

    def start(*command, env=None):
        with open(tmp_path / f"server-{len(started)}.log", "w") as log:
            arguments = [str(part) for part in command]
            started.append(
                subprocess.Popen(
                    arguments, stdout=log, stderr=log, cwd=tmp_path, env=os.environ | (env or {})
                )
            )
        return started[-1]

    yield start
    for process in started:
        kill(process)


@pytest.fixture(scope="session")
def edges(tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "edges.parquet"
    planted(400, 3000, 4).to_parquet(path)
    return path


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """Makes a Python environment that knows nothing of the checkout. Returns it and its variables."""

    def make(*packages, python=sys.executable):
        folder = tmp_path_factory.mktemp("environment")
        run("uv", "venv", "--python", python, folder)
        run("uv", "pip", "install", "--link-mode=copy", "--python", folder, *packages)
        return folder, variables(folder)

    return make


def variables(folder):
    path = f"{folder}/bin{os.pathsep}{os.environ['PATH']}"
    return {
        "PATH": path,
        "PYSPARK_PYTHON": f"{folder}/bin/python",
        "NUMBA_CACHE_DIR": "",
        "PYTHONPATH": "",
    }
