"""What can be learned of the cores and the memory behind a session."""

import contextlib
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import psutil

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
_UNKNOWN_MEMORY = 4 * 2**30
_PARTITION_BYTES = 2**30  # about what work on one partition of the graph takes


@dataclass(frozen=True)
class Resources:
    local: bool
    cores: int
    task_cpus: int
    memory: int  # for the Python tasks of the whole machine if local, else for one

    @property
    def slots(self) -> int:
        """The tasks that can run at once."""
        return max(1, self.cores // self.task_cpus)

    def partitions_at_once(self, task_memory: int | None) -> int:
        """How many one task can work on, given its cores and its memory."""
        memory = task_memory or self.memory // (self.slots if self.local else 1)
        return max(1, min(self.task_cpus, memory // _PARTITION_BYTES))


def setting(spark: "SparkSession", name: str, default: str) -> str:
    from pyspark.errors import PySparkException

    with contextlib.suppress(PySparkException):  # managed sessions hide their settings
        return spark.conf.get(name, None) or default
    return default


def context_of(spark: "SparkSession") -> "SparkContext | None":
    """None under Spark Connect."""
    from pyspark.errors import PySparkException

    with contextlib.suppress(PySparkException):
        return spark.sparkContext
    return None


def limits_batch_bytes(spark: "SparkSession") -> bool:
    return not spark.version.startswith("3.")


def resources_of(spark: "SparkSession") -> Resources:
    task_cpus = max(1, int(float(setting(spark, "spark.task.cpus", "1"))))
    context = context_of(spark)
    if context and re.fullmatch(r"local(\[.*\])?", str(context.master)):
        memory = psutil.virtual_memory().total * 2 // 3
        return Resources(True, context.defaultParallelism, task_cpus, memory)
    executor_cores = int(setting(spark, "spark.executor.cores", "1"))
    most_executors = setting(spark, "spark.dynamicAllocation.maxExecutors", "1")
    executors = int(setting(spark, "spark.executor.instances", most_executors))
    parallelism = context.defaultParallelism if context else 1
    cores = int(setting(spark, "spark.cores.max", "0")) or max(
        executors * executor_cores, parallelism
    )
    overhead = setting(spark, "spark.executor.memoryOverhead", "")
    overhead = setting(spark, "spark.executor.pyspark.memory", overhead)
    tasks = max(1, executor_cores // task_cpus)
    memory = _bytes(overhead) // tasks if overhead else _UNKNOWN_MEMORY
    return Resources(False, cores, task_cpus, memory)


def scan_options(spark: "SparkSession", resources: Resources, at_once: int) -> dict[str, Any]:
    """Options of `mapInArrow` that run this many of a scan's tasks in the place of one.

    A scan is mostly the JVM's work, which Python's threads cannot share. Spark can give a stage
    smaller tasks from release 4, on a cluster, and on the same executors if they are not dynamic.
    """
    is_dynamic = setting(spark, "spark.dynamicAllocation.enabled", "false").lower() == "true"
    context = context_of(spark)
    is_cluster = context and str(context.master).startswith(("spark://", "yarn", "k8s://"))
    if at_once == 1 or not is_cluster or is_dynamic or spark.version.startswith("3."):
        return {}
    from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

    cpus = TaskResourceRequests().cpus(-(-resources.task_cpus // at_once))
    return {"profile": ResourceProfileBuilder().require(cpus).build}


def _bytes(size: str) -> int:
    """A memory setting of Spark's, which is in MiB when it has no unit."""
    number = size.lower().rstrip("kmgtbi")
    return int(number) * 1024 ** "bkmgt".index((size.lower()[len(number) :] or "m")[0])
