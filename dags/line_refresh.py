"""Refresh LINE embeddings nightly, and whenever the edge table is updated.

Copy this file into Airflow's DAG folder and set the values below, here or in the environment.
It needs apache-airflow-providers-apache-spark, and a Spark connection (without one, the provider
silently submits to YARN). line-spark lives in its own Python environment, not in Airflow's.
"""

import json
import os
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset, ObjectStoragePath, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from airflow.timetables.assets import AssetOrTimeSchedule
from airflow.timetables.trigger import CronTriggerTimetable

EDGES = os.environ.get("LINE_EDGES", "s3a://lake/graph/edges")
STORE = os.environ.get("LINE_STORE", "s3://lake/graph/embeddings")
STATUS_FOLDER = os.environ.get("LINE_STATUS_FOLDER", f"{STORE}-status")
ENVIRONMENT = os.environ.get("LINE_ENVIRONMENT", "/opt/line-spark")  # where line-spark is installed
CONNECTION = os.environ.get("LINE_SPARK_CONNECTION", "spark_default")
RETRY_DELAY = timedelta(seconds=int(os.environ.get("LINE_RETRY_SECONDS", "300")))
KEEP = 7

edges, embeddings = Asset(name="line_edges", uri=EDGES), Asset(name="line_embeddings", uri=STORE)


class TrainLine(SparkSubmitOperator):
    """Goes by the job's status file, since cluster mode loses the exit code."""

    application_args: list[str]

    def execute(self, context: Any) -> dict[str, Any]:
        status = ObjectStoragePath(STATUS_FOLDER) / f"{context['ti'].id}.json"
        self.application_args = [*self.application_args, f"--status-file={status}"]
        try:
            super().execute(context)
        except Exception:
            if not status.exists():  # the driver died: a retry resumes from its last round
                raise
        outcome = json.loads(status.read_text())
        status.unlink()
        if outcome["outcome"] in ("bad_input", "gate_failed"):
            raise AirflowFailException(outcome["message"])  # no retry could help
        if outcome["outcome"] != "success":
            raise RuntimeError(outcome["message"])
        return outcome


@task(outlets=[embeddings])
def announce(outcome: Any, *, outlet_events: Any = None) -> None:
    if not outcome["published"]:
        raise AirflowSkipException("LATEST did not move.")
    outlet_events[embeddings].extra = {"version": outcome["version"]}


with DAG(
    "line_refresh",
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    schedule=AssetOrTimeSchedule(
        timetable=CronTriggerTimetable("0 2 * * *", timezone="UTC"), assets=[edges]
    ),
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 3, "retry_delay": RETRY_DELAY},
) as dag:
    train = TrainLine(
        task_id="train",
        conn_id=CONNECTION,
        application=f"{ENVIRONMENT}/share/line-spark/jobs/train_line.py",
        conf={"spark.pyspark.python": f"{ENVIRONMENT}/bin/python", "spark.log.level": "WARN"},
        durable=False,  # the job resumes by itself
        application_args=[
            f"--edges={EDGES}",
            f"--output={STORE}",
            "--version={{ run_id }}",
            # A run that an asset triggers has no logical date.
            "--as-of={{ (dag_run.logical_date or dag_run.run_after).isoformat() }}",
        ],
    )
    prune = BashOperator(
        task_id="prune",
        bash_command=f'"$ENVIRONMENT/bin/line-spark" prune "$STORE" --keep {KEEP}',
        env={"ENVIRONMENT": ENVIRONMENT, "STORE": STORE},
        append_env=True,
    )
    train >> prune
    announce(train.output)
