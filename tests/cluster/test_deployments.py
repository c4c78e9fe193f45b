import json
import re
import shutil

import numpy as np
import pandas as pd
import pyspark
import pytest
import tomli
from pyarrow import fs

from benchmarks.s3_requests import KEYS, free_port, is_listening, s3_server
from line_spark import Embeddings
from line_spark.array_files import store_array
from line_spark.errors import LineError
from line_spark.fs import Location
from tests.cluster.conftest import (
    CONDA,
    QUICK,
    assert_trained,
    kill,
    wait_for,
)
from tests.helpers import JOB, ROOT, files_in, run

DEPLOY = "org.apache.spark.deploy"
INSTALLED_JOB = "share/line-spark/jobs/train_line.py"
SHOW_RESOURCES = """
from line_spark.spark import resources, session
print(resources.resources_of(session.start_session()))
"""


def test_a_job_waits_aloud_and_then_uses_every_core(serve, edges, tmp_path):
    """Training takes both cores of the one worker, which comes late."""
    master = start_master(serve)
    (tmp_path / "events").mkdir()
    settings = ["task.cpus=2", "executor.cores=2", "log.level=WARN", "eventLog.enabled=true"]
    settings += [f"eventLog.dir={tmp_path}/events", "eventLog.compress=false"]
    submit = ["spark-submit", "--master", master, *(f"--conf=spark.{each}" for each in settings)]
    job = serve(
        *submit, JOB, "--edges", edges, *QUICK, "--rounds=2", "--output", tmp_path / "store"
    )
    log = tmp_path / "server-1.log"
    wait_for(lambda: "WARNING Waiting for executors" in log.read_text())
    assert "Initial job has not accepted any resources" in log.read_text(), "Spark's own warning"
    start_worker(serve, master, tmp_path / "worker", cores=2)
    assert job.wait(300) == 0, log.read_text()
    assert_trained(tmp_path / "store")
    lines = b"".join(files_in(tmp_path / "events").values()).splitlines()
    events = [
        json.loads(line) for line in lines if line.startswith(b'{"Event":"SparkListenerStage')
    ]
    submitted = [event for event in events if event["Event"].endswith("Submitted")]
    profiles = {
        event["Properties"]["spark.job.description"]: event["Stage Info"]["Resource Profile Id"]
        for event in submitted
    }
    assert profiles["read and validate the rows"] > profiles["order 2, round 1/2: train"] == 0
    assert b"shuffle.write.bytesWritten" in b"".join(lines)


def start_master(serve, env=None):
    port, rest_off = free_port(), {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    options = ["--host", "127.0.0.1", "--port", port, "--webui-port", 0]
    serve("spark-class", f"{DEPLOY}.master.Master", *options, env=(env or {}) | rest_off)
    wait_for(lambda: is_listening(port))
    return f"spark://127.0.0.1:{port}"


def start_worker(serve, master, folder, cores, env=None):
    options = ["--host", "127.0.0.1", "--cores", cores, "--webui-port", 0, "--work-dir", folder]
    return serve("spark-class", f"{DEPLOY}.worker.Worker", master, *options, env=env)


def test_a_standalone_cluster_loses_a_worker(serve, environment, wheel, edges, tmp_path):
    """The code reaches the workers only as a zip, and they have no usable home folder."""
    _, env = environment(
        f"pyspark=={pyspark.__version__}", "numba", "pyarrow", "pandas<3", "psutil", "tomli", "tqdm"
    )
    env |= {"HOME": "/dev/null", "XDG_CACHE_HOME": "/dev/null"}
    env["LINE_SPARK_LOG_LEVEL"] = "ERROR"
    job, code = shutil.copy(JOB, tmp_path), shutil.copy(wheel, tmp_path / "line_spark.zip")
    master = start_master(serve, env)
    workers = [start_worker(serve, master, tmp_path / f"worker-{n}", 1, env) for n in range(2)]
    submit = [
        "spark-submit",
        "--master",
        master,
        "--py-files",
        code,
        "--conf",
        "spark.my.secret=hunter2",
    ]
    submit += [
        "--conf",
        "spark.scheduler.minRegisteredResourcesRatio=1",
        "--conf",
        "spark.cores.max=2",
        job,
        "--edges",
        edges,
        *QUICK,
    ]

    # A path that leads somewhere else in each process, as a local path does on real machines.
    log = run(
        *submit,
        "--output",
        tmp_path / "none",
        "--work-dir",
        "/proc/self/cwd/work",
        expect=2,
        env=env,
        cwd=tmp_path,
    )
    assert "The executors cannot use" in log

    options = ["--rounds=12", "--samples=60M"]
    broken = serve(*submit, *options, "--output", tmp_path / "broken", env=env)
    job_log = tmp_path / "server-3.log"
    wait_for(lambda: "round 3/12" in job_log.read_text() or broken.poll() is not None, 300)
    kill(workers[0])
    assert broken.wait(300) == 0, job_log.read_text()
    assert "Lost executor" in job_log.read_text()
    run("spark-submit", JOB, "--edges", edges, *QUICK, *options, "--output", tmp_path / "local")
    np.testing.assert_array_equal(
        assert_trained(tmp_path / "broken").vectors, assert_trained(tmp_path / "local").vectors
    )
    assert not any(
        b"hunter2" in text
        for text in [job_log.read_bytes(), *files_in(tmp_path / "broken").values()]
    )


@pytest.fixture
def server(monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    with s3_server(CONDA / "weed") as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.endpoint}")
        yield server


def test_a_store_and_work_folder_on_s3(server, edges, tmp_path, monkeypatch):
    # Nothing listens there, so only the addresses' own parameters lead to the server.
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    s3, query = server.filesystem, server.query
    options = ["--edges", edges, *QUICK, "--rounds=3", "--work-dir", f"s3a://lake/work{query}"]
    log = run(
        "line-spark",
        "train",
        *options,
        "--output",
        f"s3://test:hunter2secret@lake/store{query}",
        "--version=a:1",
    )
    log += run(
        "line-spark", "train", *options, "--output", f"s3a://lake/store{query}", "--version=b"
    )
    assert assert_trained(f"s3://lake/store{query}").version.manifest.parent.startswith("a-1")
    files = [
        info.path
        for info in s3.get_file_info(fs.FileSelector("lake", recursive=True))
        if info.is_file
    ]
    assert not any(b"hunter2" in s3.open_input_file(file).read() for file in files)
    assert "hunter2" not in log
    assert "Removed 1" in run("line-spark", "prune", f"s3://lake/store{query}", "--keep", 1)
    left = [
        info.path
        for info in s3.get_file_info(fs.FileSelector("lake", recursive=True))
        if info.is_file
    ]
    assert all(file.startswith(("lake/store/b/", "lake/store/LATEST")) for file in left)

    reader = Embeddings.open(f"s3://lake/store{query}")
    rows = reader.rows([300])
    (tmp_path / "ids.txt").write_text("7\n")
    said = run("line-spark", "forget", f"s3://lake/store{query}", "--ids", tmp_path / "ids.txt")
    assert "b: removed 1" in said
    with pytest.raises(LineError, match="Open it again"):
        reader.column("vector", rows=rows)

    stored = store_array(Location.of(f"s3://lake/arrays{query}"), "numbers", 0, np.arange(100))
    before = server.requests()
    assert (stored.rows(40, 42).read().tolist(), len(stored.rows(7, 7).read())) == ([40, 41], 0)
    assert server.requests() - before == {"GET": 2}, "one for the size, and one for the bytes"


FROM_PYTHON = """
import pandas as pd
from pyspark.ml.clustering import KMeans
from line_spark import LINE, LINEModel
from line_spark.demo import planted

LINEModel.open("store").save("saved")
ids = pd.DataFrame({"id": range(500), "at": pd.Timestamp("2100-01-01")})
model = LINEModel.load("saved").setParams(asOfCol="at", vectorType="mllib", handleInvalid="skip")
print("found", model.transform(ids).count())

model = LINE(dim=8, order=2).fit(planted(100, 900, 2))
assert KMeans(k=2, featuresCol="vector", maxIter=2).fit(model.vectors).summary.clusterSizes == [50, 50]
assert (model.recommend(0, 3).recommended % 2 == 0).all()
assert "Micro-F1" in model.report({id_: id_ % 2 for id_ in range(100)}).html
"""


def test_the_lowest_versions_that_the_project_allows(environment, edges, tmp_path):
    """Each requirement at its lower bound, on Python 3.10, through every kind of command."""
    project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["analysis"]
    lowest = [re.sub(r">=([\d.]+)", r"==\1", each, count=1) for each in requirements]
    folder, env = environment(*lowest, ROOT, python=CONDA / "python")

    def python(script):
        return run(folder / "bin/python", "-c", script, env=env, cwd=tmp_path)

    def line_spark(*arguments):
        return run(folder / "bin/line-spark", *arguments, env=env, cwd=tmp_path)

    assert python(
        "import numpy, pyspark; print(numpy.__version__, pyspark.__version__)"
    ).split() == [
        "1.24.0",
        "3.5.0",
    ]
    pd.read_parquet(edges).to_csv(tmp_path / "edges.csv", index=False)
    (tmp_path / "ids.txt").write_text("7\n")
    (tmp_path / "new.txt").write_text("1000 4\n1000 8\n7 4\n")
    (tmp_path / "labels.csv").write_text(
        "id,label\n" + "".join(f"{n},{n % 4}\n" for n in range(99))
    )
    options = [*QUICK, "--order=both", "--rounds=3", "--min-degree=2", "--densify=12"]
    options += ["--link-vectors", "--edges=edges.csv", "--output=store"]
    run("spark-submit", folder / INSTALLED_JOB, *options, env=env, cwd=tmp_path)
    assert "1 of 1" in line_spark("forget", "store", "--ids=ids.txt")
    line_spark("train", *options)
    refreshed = assert_trained(tmp_path / "store")
    assert (refreshed.version.manifest.generation, len(refreshed.ids)) == (1, 399)
    line_spark("infer", "--model=store", "--edges=new.txt", "--output=new")
    assert pd.read_parquet(tmp_path / "new").id.tolist() == [1000]
    assert re.search(r"^4\t1\t", line_spark("recommend", "store", "--id=4", "-k=1"), re.MULTILINE)
    line_spark("recommend", "store", "--inferred=new", "--output=links", "-k=2")
    assert len(pd.read_parquet(tmp_path / "links")) == 2 * 400
    assert "Micro-F1" in line_spark("evaluate", "store", "--labels=labels.csv")
    assert "399 vectors" in line_spark("export", "store", "--output=vectors.txt")
    assert "found 399" in python(FROM_PYTHON)


def test_spark_connect(serve, edges, tmp_path):
    port = free_port()
    binding = [
        f"spark.connect.grpc.binding.port={port}",
        "spark.connect.grpc.binding.address=127.0.0.1",
    ]
    server = [
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "--master",
        "local[2]",
    ]
    serve("spark-submit", *server, *(f"--conf={setting}" for setting in binding), "spark-internal")
    wait_for(lambda: is_listening(port))
    options = ["--edges", edges, *QUICK, "--rounds=3", "--output", tmp_path / "store"]
    remote = {"SPARK_REMOTE": f"sc://127.0.0.1:{port}"}
    run("line-spark", "train", *options, env=remote)
    assert_trained(tmp_path / "store")
    assert "cores=2," in run("python", "-c", SHOW_RESOURCES, env=remote), "which no setting tells"
    script = FROM_PYTHON.replace(
        '"saved"', repr(str(tmp_path / "saved"))
    )  # the server writes there
    assert "found 400" in run("python", "-c", script, env=remote, cwd=tmp_path)


def test_an_install_from_git_that_cannot_write_a_cache(environment, edges, tmp_path):
    folder, env = environment(f"git+{ROOT.as_uri()}")
    # Root may write anywhere, so put files where the cache folders would go.
    for package in folder.glob("lib/*/site-packages/line_spark/**/"):
        (package / "__pycache__").touch()
    env |= {"HOME": "/dev/null", "XDG_CACHE_HOME": "/dev/null"}
    run(
        folder / "bin/line-spark",
        "train",
        "--edges",
        edges,
        *QUICK,
        "--rounds=3",
        "--output",
        "store",
        env=env,
        cwd=tmp_path,
    )
    assert_trained(tmp_path / "store")
    assert not list(folder.rglob("*.nbi"))
    assert "pip install '.[analysis]'" in run(
        folder / "bin/line-spark", "report", tmp_path / "store", expect=2, env=env
    )


def test_the_dockerfile_passes_its_linter():
    assert run("hadolint", ROOT / "docker/Dockerfile") == ""


def session_under(defaults, tmp_path):
    """What the `line-spark` command's session has, given a spark-defaults.conf."""
    (tmp_path / "spark-defaults.conf").write_text(defaults)
    script = """
import os
from line_spark.spark import resources, session
os.environ.pop("SPARK_LOCAL_IP")
spark = session.start_session()
heap = spark.sparkContext._jvm.Runtime.getRuntime().maxMemory() / 2**30
print(f"heap={heap:.0f}g, bound={os.environ.get('SPARK_LOCAL_IP')},", resources.resources_of(spark))
print("host", spark.conf.get("spark.driver.host"))
"""
    return run("python", "-c", script, env={"SPARK_CONF_DIR": str(tmp_path)})


def test_a_local_session_has_its_masters_cores_and_our_defaults(tmp_path):
    shown = session_under("spark.master local[8]\nspark.default.parallelism 200\n", tmp_path)
    assert "heap=2g, bound=127.0.0.1, Resources(local=True, cores=8," in shown


def test_spark_defaults_outrank_ours(serve, tmp_path):
    defaults = f"spark.master {start_master(serve)}\nspark.driver.memory=3g\n"
    defaults += "spark.driver.host 127.0.0.1\nspark.driver.bindAddress 127.0.0.1\n"
    shown = session_under(defaults, tmp_path)
    assert "heap=3g, bound=None, Resources(local=False," in shown
    assert "host 127.0.0.1" in shown


@pytest.mark.parametrize(("name", "cpus"), [("laptop", 1), ("cluster", 8), ("kubernetes", 8)])
def test_spark_loads_each_settings_file(tmp_path, name, cpus):
    (tmp_path / "show.py").write_text(SHOW_RESOURCES)
    log = run(
        "spark-submit",
        "--properties-file",
        ROOT / f"conf/{name}.conf",
        "--master",
        "local[8]",
        tmp_path / "show.py",
    )
    assert f"task_cpus={cpus}," in log
