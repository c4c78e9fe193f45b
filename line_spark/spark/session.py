"""The Spark session, and what can be learned of the cluster behind it."""

import contextlib
import logging
import os
import re
import shutil
import sys
import uuid
from dataclasses import dataclass

import psutil
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from line_spark.errors import InputError, LineError
from line_spark.fs import Location, is_denied
from line_spark.spark.tasks import Crew

NEEDS_JAVA = "Spark needs Java: install Java 17 or later (apt install openjdk-17-jre-headless)."
_ARROW_BATCH = "spark.sql.execution.arrow.maxRecordsPerBatch"
_UNKNOWN_MEMORY = 4 * 2**30


@dataclass(frozen=True)
class Cluster:
    local: bool
    cores: int
    task_cpus: int
    memory: int  # for the Python tasks of the whole machine if local, else for one


def start_session(catalog: bool = False) -> SparkSession:
    """The session of spark-submit or SPARK_REMOTE, or else a local one."""
    builder = SparkSession.builder.appName("line-spark")
    # Failures reach us as exceptions; Spark's own logs of them are pages of Java stack.
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    if "SPARK_REMOTE" in os.environ:
        return builder.getOrCreate()
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        if not shutil.which("java") and "JAVA_HOME" not in os.environ:
            raise LineError(NEEDS_JAVA)
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        builder = builder.config("spark.driver.memory", "2g").config("spark.ui.enabled", "false")
    if catalog:
        builder = builder.enableHiveSupport()
    builder = builder.config(
        "spark.log.level", os.environ.get("LINE_SPARK_LOG_LEVEL", "FATAL")
    ).config("spark.ui.showConsoleProgress", "false")
    spark = builder.getOrCreate()
    cluster, tuning = describe(spark), {_ARROW_BATCH: "100000"}
    if cluster.local:  # where a shuffle is cheap, but each of its partitions is not
        tuning["spark.sql.shuffle.partitions"] = str(8 * cluster.cores)
        tuning["spark.sql.execution.bypassPartialAggregation"] = "true"
    for name, value in tuning.items():
        if spark.conf.get(name, None) is None:
            spark.conf.set(name, value)
    return spark


def describe(spark: SparkSession) -> Cluster:
    def setting(name: str, default: str) -> str:
        with contextlib.suppress(PySparkException):  # managed sessions hide their settings
            return spark.conf.get(name, None) or default
        return default

    task_cpus = int(float(setting("spark.task.cpus", "1")))
    executor_cores = int(setting("spark.executor.cores", "1"))
    executors = setting(
        "spark.executor.instances", setting("spark.dynamicAllocation.maxExecutors", "1")
    )
    cores = int(setting("spark.cores.max", str(int(executors) * executor_cores)))
    with contextlib.suppress(PySparkException):  # Spark Connect has no SparkContext
        if re.fullmatch(r"local(\[.*\])?", str(spark.sparkContext.master)):
            memory = psutil.virtual_memory().total * 2 // 3
            return Cluster(True, spark.sparkContext.defaultParallelism, task_cpus, memory)
        if not setting("spark.cores.max", ""):  # the parallelism is never below two
            cores = max(cores, spark.sparkContext.defaultParallelism)
    overhead = setting(
        "spark.executor.pyspark.memory", setting("spark.executor.memoryOverhead", "")
    )
    tasks = max(1, executor_cores // task_cpus)
    return Cluster(
        False, cores, task_cpus, _bytes(overhead) // tasks if overhead else _UNKNOWN_MEMORY
    )


def _bytes(size: str) -> int:
    """A memory setting of Spark's, which is in MiB when it has no unit."""
    number = size.lower().rstrip("kmgtb")
    return int(number) * 1024 ** "bkmgt".index((size.lower()[len(number) :] or "m")[0])


def crew_for(spark: SparkSession, folder: Location) -> Crew:
    cluster = describe(spark)
    return Crew(spark, folder, cluster.cores) if cluster.local else Crew(spark, folder)


def require_shared(crew: Crew, places: list[Location]) -> None:
    """Fail at once unless executors can read and write these folders."""
    probes = [place / f".probe-{uuid.uuid4().hex}" for place in places]
    try:
        for probe in probes:
            probe.write_text("")
        crew.map(min(describe(crew.spark).cores, 64), _probe, probes)
    finally:
        for probe in probes:
            probe.delete()


def _probe(_index: int, _folder: Location, probes: list[Location]) -> None:
    for probe in probes:
        try:
            probe.write_text(probe.read_text())
        except OSError as error:
            if not (isinstance(error, FileNotFoundError) or is_denied(error)):
                raise
            raise InputError(
                f"The executors cannot use {str(probe).rsplit('/', 1)[0]} ({error}).\n"
                "Put --output and --work-dir where every machine sees them: s3://, gs://, hdfs:// "
                "or a shared mount, with credentials in the executors' environment."
            ) from None
