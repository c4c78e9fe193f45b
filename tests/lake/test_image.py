"""The image's steps, as far as they run without a Docker engine."""

import os
import pwd
import re
import shutil
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest

from benchmarks.s3_requests import KEYS, s3_server
from tests.cluster.conftest import CONDA, QUICK, assert_trained
from tests.helpers import ROOT, run
from tests.lake.conftest import TOOLS

DOCKER, UID, SYSTEM_PATH = ROOT / "docker", 1_000_680_000, "/usr/bin:/bin"  # a uid of OpenShift's


@pytest.fixture
def opt():
    """The image's /opt. Other users cannot enter pytest's folders, nor perhaps the checkout."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "work").mkdir()
        (folder / "work").chmod(0o1777)
        shutil.copytree(TOOLS / "jars/s3", folder / "jars")
        shutil.copy(DOCKER / "any-user.sh", folder)
        arguments = ROOT, folder / "line-spark", pyspark.__version__, folder / "jars"
        run("sh", DOCKER / "install.sh", *arguments, env={"PATH": SYSTEM_PATH})
        yield folder


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can run a program under another uid.")
def test_a_uid_with_no_account_reads_s3(opt, edges, monkeypatch):
    assert UID not in {each.pw_uid for each in pwd.getpwall()}
    variables = re.search(r"^ENV ((.*\\\n)*.*)", (DOCKER / "Dockerfile").read_text(), re.MULTILINE)[
        1
    ]
    variables = variables.replace("/opt", str(opt)).replace("$PATH", SYSTEM_PATH).replace("\\", "")
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    with s3_server(CONDA / "weed") as server:
        pq.write_table(pq.read_table(edges), "lake/edges.parquet", filesystem=server.filesystem)
        s3a = [f"endpoint=http://{server.endpoint}", "endpoint.region=us-east-1"]
        s3a += ["path.style.access=true"]
        run(
            *("setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"),
            *("env", "-i", "SPARK_LOCAL_IP=127.0.0.1", *variables.split()),
            *(f"{name}={value}" for name, value in KEYS.items()),
            *("sh", opt / "any-user.sh", "spark-submit"),
            *(f"--conf=spark.hadoop.fs.s3a.{each}" for each in s3a),
            *(opt / "line-spark/share/line-spark/jobs/train_line.py", *QUICK, "--rounds=3"),
            *("--edges=s3a://lake/edges.parquet", "--output=s3://lake/store"),
            cwd=opt / "work",
        )
        assert_trained(f"s3://lake/store{server.query}")
    assert {each.stat().st_uid for each in opt.glob("work/numba/**/*.nbi")} == {UID}
