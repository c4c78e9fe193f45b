"""Starting a Spark session, and a task runner on it."""

import contextlib
import logging
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pyspark
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from line_spark.errors import LineError
from line_spark.fs import Location
from line_spark.spark.credentials import adopt_spark_settings
from line_spark.spark.progress import Progress
from line_spark.spark.resources import (
    BATCH_BYTES,
    BATCH_ROWS,
    limits_batch_bytes,
    require_room,
    resources_of,
)
from line_spark.spark.tasks import TaskRunner

NEEDS_JAVA = "Spark needs Java: install Java 17 or later (apt install openjdk-17-jre-headless)."
_OUR_DEFAULTS = {
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.log.level": "FATAL",
}


def start_session(name: str = "line-spark", catalog: bool = False) -> SparkSession:
    """The session of spark-submit or SPARK_REMOTE, or else of spark-defaults.conf, or a local one."""
    builder = SparkSession.builder.appName(name)
    # These only repeat, as pages of JSON, the exceptions that reach us anyway.
    for logger in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(logger).disabled = True
    if "SPARK_REMOTE" in os.environ:
        return builder.getOrCreate()
    log_level = os.environ.get("LINE_SPARK_LOG_LEVEL")
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # not under spark-submit
        if not shutil.which("java") and "JAVA_HOME" not in os.environ:
            raise LineError(NEEDS_JAVA)
        given = _spark_defaults()
        os.environ.setdefault("PYSPARK_PYTHON", given.get("spark.pyspark.python", sys.executable))
        if given.get("spark.master", "local").startswith("local"):  # else executors must reach us
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        for key in _OUR_DEFAULTS.keys() - given.keys():
            builder = builder.config(key, _OUR_DEFAULTS[key])
    if log_level:
        builder = builder.config("spark.log.level", log_level)
    if catalog:
        builder = builder.enableHiveSupport()
    spark = builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    spark.sparkContext.setJobDescription(name)  # for the jobs that no stage describes
    adopt_spark_settings(spark)
    resources = resources_of(spark)
    tuning: dict[str, str] = {}
    if limits_batch_bytes(spark):  # many short rows at a time, but few long ones
        tuning |= {BATCH_ROWS: "100000", BATCH_BYTES: "4m"}
    if resources.local:  # where a shuffle is cheap, but each of its partitions is not
        tuning["spark.sql.shuffle.partitions"] = str(8 * resources.cores)
        tuning["spark.sql.execution.bypassPartialAggregation"] = "true"
    for key, value in tuning.items():
        if spark.conf.get(key, None) is None:
            spark.conf.set(key, value)
    return spark


def current_session(catalog: bool = False) -> SparkSession:
    """For a Python call: the user's own, whose settings are left alone, or else a new one."""
    with contextlib.suppress(PySparkRuntimeError):
        return SparkSession.active()
    return start_session("line-spark", catalog)


def _spark_defaults() -> dict[str, str]:
    """The settings in spark-defaults.conf, which those of a session's builder would override."""
    home = os.environ.get("SPARK_HOME") or pyspark.__path__[0]
    file = Path(os.environ.get("SPARK_CONF_DIR") or f"{home}/conf", "spark-defaults.conf")
    text = file.read_text(errors="replace") if file.is_file() else ""
    return dict(re.findall(r"^[ \t]*(spark\.[\w.]+)[ \t=:]+(.*\S)", text, re.MULTILINE))


@contextlib.contextmanager
def task_runner(
    spark: SparkSession, folder: Location, task_memory: int | None = None
) -> Iterator[TaskRunner]:
    resources = resources_of(spark)
    if not task_memory:
        require_room(resources)
    with Progress(spark) as progress:
        yield TaskRunner(
            spark, folder, resources, progress, resources.partitions_at_once(task_memory)
        )
