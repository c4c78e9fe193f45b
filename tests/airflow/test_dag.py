import json
import re
import sys

from line_spark.demo import planted
from line_spark.store.catalog import Store
from tests.helpers import ROOT, run

AIRFLOW = ROOT / ".tools/airflow/bin"


def test_the_dag_refreshes_retries_and_stops_at_the_gate(tmp_path):
    edges, store = tmp_path / "edges.parquet", Store.at(tmp_path / "store")
    env = {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        "PYTHONPATH": str(ROOT / "dags"),
        "LINE_EDGES": str(edges),
        "LINE_STORE": str(store.root),
        "LINE_ENVIRONMENT": sys.prefix,
        "LINE_RETRY_SECONDS": "0",
    }
    run(AIRFLOW / "airflow", "db", "migrate", env=env)

    def run_dag(table):
        table.to_parquet(edges)
        log = run(AIRFLOW / "python", ROOT / "tests/airflow/run_dag.py", env=env)
        return json.loads(re.search("OUTCOME ({.*})", log)[1]), log

    graph = planted(200, 1500, 4)
    outcome, log = run_dag(graph)
    assert outcome == {"state": "success", "tries": 1, "events": [{"version": store.latest()}]}, log
    first = store.latest()

    # A spark-submit that dies once, before the job can write its status.
    flaky = tmp_path / "bin/spark-submit"
    flaky.parent.mkdir()
    flaky.write_text(
        f'#!/bin/sh\nmkdir "$0.died" 2>/dev/null && exit 137\nexec {sys.prefix}/bin/spark-submit "$@"\n'
    )
    flaky.chmod(0o755)
    env["PATH"] = f"{flaky.parent}:{sys.prefix}/bin:/usr/bin:/bin"
    outcome, log = run_dag(graph[:-30])
    assert (outcome["state"], outcome["tries"]) == ("success", 2), log
    assert outcome["events"][-1] == {"version": store.latest()}
    assert store.open().manifest.parent == first
    second = store.latest()

    outcome, log = run_dag(graph[:500])
    assert (outcome["state"], outcome["tries"], store.latest()) == ("failed", 1, second), log
    assert "quality gate" in log
