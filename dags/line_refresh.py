"""Refresh LINE embeddings nightly, and whenever the events are updated. See docs/airflow.md."""

from datetime import datetime, timedelta, timezone
from typing import Any

from airflow.timetables.trigger import CronTriggerTimetable
from line_spark_airflow import LineSparkOperator

NIGHTLY = CronTriggerTimetable("0 2 * * *", timezone="UTC")
EVENTS_ASSET = "s3://lake/events"  # as its producer spells it: s3a:// would not match

try:
    from airflow.sdk import DAG, Asset, task
    from airflow.timetables.assets import AssetOrTimeSchedule

    # A second Asset with the producer's URI could clash with it.
    SCHEDULE = AssetOrTimeSchedule(timetable=NIGHTLY, assets=Asset.ref(uri=EVENTS_ASSET))
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.decorators import task
    from airflow.timetables.datasets import DatasetOrTimeSchedule

    SCHEDULE = DatasetOrTimeSchedule(timetable=NIGHTLY, datasets=Asset(EVENTS_ASSET))

STORE = "s3://lake/store"
OPTIONS = {
    "edges": "s3a://lake/events",
    "time_col": "ts",
    "window": "30d",
    "output_table": "s3a://lake/vectors",
}
# `line-spark plan` prints the cores and the overhead for your graph.
SPARK = {
    "spark.executor.instances": 8,
    "spark.cores.max": 64,
    "spark.executor.cores": 8,
    "spark.task.cpus": 8,
    "spark.executor.memory": "8g",
    "spark.executor.memoryOverhead": "16g",
    "spark.driver.memory": "2g",
    "spark.dynamicAllocation.enabled": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
EVERY_TASK = {
    "environment": "/opt/line-spark",
    "status_folder": "s3://lake/status",
    "execution_timeout": timedelta(hours=4),  # or a job with no executors would block later runs
    "retries": 3,
    "retry_delay": timedelta(minutes=5),  # a dead driver's lease lasts two minutes
}

with DAG(
    "line_refresh",
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    schedule=SCHEDULE,
    catchup=False,
    max_active_runs=1,
    default_args=EVERY_TASK,
) as dag:
    train = LineSparkOperator(
        task_id="train",
        command="train",
        options={
            **OPTIONS,
            "output": STORE,
            "version": "{{ run_id }}",  # so that a retry resumes
            # A run that an asset triggers has no logical date.
            "as_of": "{{ (dag_run.logical_date or dag_run.run_after).isoformat() }}",
        },
        conf=SPARK,
    )
    train >> LineSparkOperator(
        task_id="prune", command="prune", arguments=[STORE], options={"keep": 7}, conf=SPARK
    )
    embeddings = Asset(STORE)

    @task.short_circuit
    def is_published(status: Any) -> bool:
        return status["published"]

    @task(outlets=[embeddings])
    def announce(status: Any, *, outlet_events: Any = None) -> None:
        outlet_events[embeddings].extra = {"version": status["version"]}

    is_published(train.output) >> announce(train.output)
