"""A week of nightly refreshes by the example DAG, with Delta tables on S3 and two workers."""

import json
import sys
from datetime import datetime, timedelta, timezone

import numpy as np
import psutil
import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from pyarrow import fs

from benchmarks.s3_requests import KEYS
from line_spark import Embeddings
from line_spark.demo import planted
from line_spark.store.catalog import Store
from line_spark.store.lease import RUNS
from tests.airflow.conftest import QUICK_JVM
from tests.cluster.conftest import wait_for
from tests.cluster.test_deployments import start_master, start_worker
from tests.helpers import ROOT, purity

MONDAY, VERTICES = datetime(2025, 3, 3, tzinfo=timezone.utc), 400
EVENTS, VECTORS = "s3://lake/events", "s3://lake/vectors"


def example_dag(s3):
    """With the values at its top changed, as a user would."""
    jars = f"{ROOT}/.tools/jars/delta/*:{ROOT}/.tools/jars/s3/*"
    spark = {
        "cores.max": 2,
        "executor.instances": 2,
        "executor.cores": 1,
        "task.cpus": 1,
        "executor.memory": "1g",
        "executor.memoryOverhead": "2g",
        "driver.extraClassPath": jars,
        "executor.extraClassPath": jars,
        "executor.extraJavaOptions": QUICK_JVM,
        "hadoop.fs.s3a.endpoint": f"http://{s3.endpoint}",
        "hadoop.fs.s3a.endpoint.region": "us-east-1",
        "hadoop.fs.s3a.path.style.access": "true",
        "databricks.delta.snapshotPartitions": 1,
        "sql.shuffle.partitions": 2,
        "sql.codegen.wholeStage": "false",
        "locality.wait": 0,
        "ui.enabled": "false",
    }
    options = {"window": "4d", "dim": 16, "order": 2, "samples": "1M", "shards": 2, "rounds": 12}
    changes = (
        f"OPTIONS |= {options}\n"
        f"SPARK |= { {f'spark.{name}': value for name, value in spark.items()} }\n"
        f"EVERY_TASK |= dict(environment={sys.prefix!r}, retry_delay=timedelta(0))\n"
    )
    return (ROOT / "dags/line_refresh.py").read_text().replace("with DAG(", changes + "with DAG(")


def events_of(day, mixing=0.1):
    rows = planted(VERTICES, 1500, 4, mixing, seed=day + 10)
    start = MONDAY + timedelta(days=day)
    times = [start + timedelta(days=number / len(rows)) for number in range(len(rows))]
    return pa.Table.from_pandas(rows.assign(ts=times, day=day), preserve_index=False)


def test_a_week(airflows, s3, serve, tmp_path):
    master = start_master(serve)
    for name in ("worker-1", "worker-2"):
        start_worker(serve, master, tmp_path / name, 1)
    for airflow in airflows.values():
        airflow.add_dag("line_refresh", example_dag(s3))
    store, published = Store.at("s3://lake/store"), []
    storage = {"endpoint_url": f"http://{s3.endpoint}", "allow_http": "true"}

    def land(day, **changes):
        rows, replace = (
            events_of(day, **changes),
            {"mode": "overwrite", "predicate": f"day = {day}"},
        )
        write_deltalake(EVENTS, rows, partition_by="day", storage_options=storage, **replace)

    def night(day, outcome, tries=1, airflow=3, **hooks):
        time = MONDAY + timedelta(days=day + 1, hours=2)
        connections = {"spark_default": {"host": master}}
        run = airflows[airflow].run("line_refresh", time.isoformat(), connections, **hooks)
        train = run.tasks["train"]
        assert (train.get("outcome"), train["tries"]) == (outcome, tries), run.file
        assert KEYS["AWS_SECRET_ACCESS_KEY"] not in run.log
        if outcome == "success":
            manifest = store.open().manifest
            assert (run.state, run.events) == ("success", [{"version": store.latest()}]), run.file
            assert [manifest.parent] == (published[-1:] or [None])
            assert datetime.fromisoformat(manifest.as_of) == time
            assert train["return_value"]["gate"] == train["gate"]
            published.append(train["version"])
        else:
            assert (run.state, run.events) == ("failed", []), run.file
        assert store.latest() == shown_versions(store, storage)[-1] == published[-1]
        return train, run.log

    def kill_the_driver(airflow):
        """Python and its JVM, once the first round is saved."""

        def records():
            files = (store.root / RUNS).children()
            return [each.read_json() for each in files if each.name.startswith("run-")]

        wait_for(lambda: any(each["checkpoints"] for each in records()), 400)
        (record,) = [each for each in records() if each["checkpoints"]]
        driver = psutil.Process(record["owner"]["pid"])
        assert driver in psutil.Process(airflow.pid).children(recursive=True)
        for process in (driver, driver.parent()):
            process.kill()
        assert store.latest() == published[-1]

    for day in range(-3, 1):
        land(day)
    night(0, "success")

    # Tuesday's partition is missing, and lands with Wednesday's.
    train, _ = night(1, "gate_failed")
    assert "--max-lag" in train["message"] and round(train["gate"]["freshness"]["lag"]) == 26
    land(1)
    land(2)
    train, _ = night(2, "success", airflow=2)
    assert train["gate"]["freshness"]["lag"] < 3

    # Thursday's file is cut short.
    land(3)
    (file,) = s3.filesystem.get_file_info(fs.FileSelector("lake/events/day=3"))
    whole = s3.filesystem.open_input_stream(file.path).read()
    with s3.filesystem.open_output_stream(file.path) as stream:
        stream.write(whole[: len(whole) // 2])
    train, _ = night(3, "bad_input", airflow=2)
    assert file.base_name in train["message"]
    land(3)

    land(4)
    _, log = night(4, "success", tries=2, meanwhile=kill_the_driver)
    assert "left no status" in log and "Resuming" in log

    # Saturday's rows can be read, but join random vertices.
    land(5, mixing=1)
    train, _ = night(5, "gate_failed")
    assert "--max-noise" in train["message"]
    land(5)

    land(6)
    night(6, "success")

    assert shown_versions(store, storage) == published
    assert len({each.manifest.space_id for each in store.versions()}) == 1
    assert not (store.root / RUNS).children() and not Store.at("s3://lake/status").root.children()
    for name in ("worker-1", "worker-2"):
        assert len(list((tmp_path / name).glob("app-*"))) == 8, "each worker served each attempt"


def shown_versions(store, storage):
    """Those that the table's commits name. After every commit, delta-rs must read one of them whole."""
    names = []
    for commit in reversed([*DeltaTable(VECTORS, storage_options=storage).history()]):
        if "userMetadata" in commit:
            names.append(json.loads(commit["userMetadata"])["version"])
        table = DeltaTable(VECTORS, commit["version"], storage_options=storage)
        rows = table.to_pyarrow_table(engine="datafusion").to_pandas()
        stored, vectors = Embeddings.open(str(store.root), names[-1]), np.stack(rows.vector)
        assert sorted(rows.id) == [*range(VERTICES)]
        np.testing.assert_array_equal(vectors, stored.vectors[stored.rows(rows.id)])
        assert purity(vectors, rows.id.to_numpy() % 4) > 0.95
    return names
