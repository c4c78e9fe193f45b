"""The operator on each Airflow. One run of a DAG holds all the cases, since starting one is slow."""

import contextlib
import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from benchmarks.s3_requests import free_port
from line_spark.demo import planted
from tests.airflow.conftest import HERE
from tests.helpers import ROOT, run

TEXT = "-a b; $(touch made) `touch made` \"'\n--keep=1"


@contextlib.contextmanager
def kubernetes_api():
    """Notes each pod that it is asked for, and refuses it."""
    pods = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            pods.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"k8s://http://127.0.0.1:{server.server_port}", pods
        server.shutdown()


@pytest.fixture(scope="module", params=[3, 2], ids="airflow-{}".format)
def ran(request, airflows, s3, tmp_path_factory):
    airflow, folder = airflows[request.param], tmp_path_factory.mktemp("cases")
    store = str(shutil.copytree(ROOT / "tests/stores/format-3", folder / "store"))
    planted(200, 1500, 4).to_parquet(folder / "edges.parquet")
    endless = {"edges": f"{folder}/edges.parquet", "output": f"{folder}/new", "samples": 10**11}
    cases = {
        "export": {
            "command": "export",
            "arguments": [store],
            "options": {"output": f"{folder}/{TEXT}", "binary": True, "overwrite": False},
            "status_folder": f"s3a://lake/cases{s3.query}",
            "env_vars": {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"},
        },
        "no_store": {"arguments": [TEXT]},
        "flag_in_list": {"command": "recommend", "options": {"id": [1, "--overwrite"]}},
        "no_status": {"options": {"help": True}},
        "crash": {"conf": {"spark.pyspark.python": "/bin/false"}},
        "no_connection": {"conn_id": "absent", "retries": 0},
        "no_status_folder": {"conn_id": "kubernetes"},
        "kubernetes": {
            "conn_id": "kubernetes",
            "arguments": [TEXT],
            "status_folder": "s3://lake/cases",
            "submit_options": {"properties_file": f"{ROOT}/conf/kubernetes.conf"},
            "env_vars": {
                "KUBECONFIG": f"{folder}/none",
                "KUBERNETES_AUTH_TRYSERVICEACCOUNT": "false",
            },
            "retries": 0,
        },
        "too_slow": {"command": "train", "options": endless, "seconds": 12, "retries": 0},
    }
    common = {"command": "versions", "environment": sys.prefix, "retries": 1}
    (airflow.home / "dags/cases.json").write_text(
        json.dumps({name: common | case for name, case in cases.items()})
    )
    airflow.add_dag("cases", (HERE / "cases_dag.py").read_text())
    with kubernetes_api() as (master, pods):
        connections = {
            "spark_default": {"host": "local[1]"},
            "kubernetes": {"host": master, "extra": {"deploy-mode": "cluster"}},
        }
        result = airflow.run("cases", "2025-03-01T00:00:00+00:00", connections)
    result.folder, result.pods, result.airflow = folder, pods, airflow
    return result


def ending(ran, task):
    return tuple(ran.tasks[task].get(key) for key in ("state", "tries", "outcome"))


def test_airflow_has_no_line_spark_of_its_own(ran):
    python = ran.airflow.bin / "python"
    assert "No module" in run(python, "-I", "-c", "import line_spark", expect=1)


def test_a_status_folder_may_name_its_s3_server(ran):
    assert ending(ran, "export") == ("success", 1, "success"), ran.file
    assert ran.tasks["export"]["message"] == "", "it came from the status file"


def test_text_stays_text(ran):
    assert (ran.folder / TEXT).stat().st_size
    assert TEXT in ran.tasks["no_store"]["message"]
    assert not (ran.airflow.home / "made").exists()
    assert ending(ran, "flag_in_list") == ("failed", 1, None)
    assert "would be read as a flag" in ran.log


def test_bad_input_is_not_retried_for_a_command_without_the_status_flag(ran):
    assert ending(ran, "no_store") == ("failed", 1, "bad_input")


def test_without_a_status_the_exit_code_decides(ran):
    assert ending(ran, "no_status") == ("success", 1, "success")
    assert ending(ran, "crash") == ("failed", 2, "error")


def test_a_missing_connection_is_not_taken_for_yarn(ran):
    assert ending(ran, "no_connection") == ("failed", 1, None)
    assert "`absent` isn't defined" in ran.log and "--master yarn" not in ran.log


def test_cluster_mode_needs_a_status_folder(ran):
    assert ending(ran, "no_status_folder") == ("failed", 1, None)
    assert "set status_folder" in ran.log


def test_on_kubernetes_the_driver_runs_the_job_in_its_image(ran):
    assert ending(ran, "kubernetes") == ("failed", 1, "error")
    (driver,) = ran.pods[0]["spec"]["containers"]
    job = f"local://{sys.prefix}/share/line-spark/jobs/run_line.py"
    assert driver["args"][-4:] == [job, "versions", "--", TEXT]
    variables = {each["name"]: each.get("value") for each in driver["env"]}
    assert variables["LINE_SPARK_STATUS_FILE"].startswith("s3://lake/cases/")
    assert variables["PYSPARK_PYTHON"] == f"{sys.prefix}/bin/python"


def test_the_time_limit_ends_the_driver(ran):
    assert ending(ran, "too_slow") == ("failed", 1, None)
    assert "AirflowTaskTimeout" in ran.log
    commands = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
    assert not [each for each in commands if f"--output={ran.folder}/new" in each]
