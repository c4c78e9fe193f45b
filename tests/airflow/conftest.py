import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.s3_requests import KEYS, s3_server
from tests.cluster.conftest import CONDA, kill, serve  # noqa: F401
from tests.helpers import ROOT, run

HERE = Path(__file__).parent
# These JVMs are too short-lived to gain from the optimising compiler.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@dataclass
class Airflow:
    bin: Path
    home: Path

    @property
    def env(self):
        """Airflow's Python is first on PATH, and line-spark's is not on it."""
        path = [each for each in os.get_exec_path() if not each.startswith(sys.prefix)]
        return {
            "PATH": os.pathsep.join([str(self.bin), *path]),
            "PYTHONPATH": str(self.home / "dags"),
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
            "JAVA_TOOL_OPTIONS": QUICK_JVM,
        }

    def add_dag(self, name, text):
        (self.home / f"dags/{name}.py").write_text(text)
        run(self.bin / "airflow", "dags", "reserialize", env=self.env)  # which registers its assets

    def run(self, name, time, connections, meanwhile=lambda process: None):
        env = os.environ | self.env
        for key, connection in connections.items():
            env[f"AIRFLOW_CONN_{key.upper()}"] = json.dumps({"conn_type": "spark"} | connection)
        command = [self.bin / "python", HERE / "run_dag.py", name, time]
        file = self.home / f"{name}-{time[:10]}.log"
        with file.open("w") as log:
            process = subprocess.Popen(command, env=env, cwd=self.home, stdout=log, stderr=log)
        try:
            meanwhile(process)
            process.wait(900)
        finally:
            if process.poll() is None:
                kill(process)
        log = file.read_text()
        recorded = re.search("RECORDED ({.*})", log)
        assert recorded, log[-6000:]
        return SimpleNamespace(**json.loads(recorded[1]), log=log, file=file)


@pytest.fixture(scope="session")
def airflows(tmp_path_factory):
    """By major version."""
    made = {
        major: Airflow(ROOT / f".tools/airflow-{major}/bin", tmp_path_factory.mktemp("airflow"))
        for major in (3, 2)
    }
    for each in made.values():
        (each.home / "dags").mkdir()
        run(each.bin / "airflow", "db", "migrate", env=each.env)
    return made


@pytest.fixture(scope="session")
def s3():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in KEYS.items():
            patch.setenv(name, value)
        with s3_server(CONDA / "weed") as server:
            patch.setenv("AWS_ENDPOINT_URL", f"http://{server.endpoint}")
            yield server
