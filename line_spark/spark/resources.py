"""What can be learned of the cores and the memory behind a session."""

import contextlib
import os
import re
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from line_spark.errors import InputError
from line_spark.spark.memory import Setting, executor_task_memory, machine_memory

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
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


def _release(spark: "SparkSession") -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", spark.version)[:2]))


def limits_batch_bytes(spark: "SparkSession") -> bool:
    return _release(spark) >= (4, 0)


def resources_of(spark: "SparkSession") -> Resources:
    get, context = partial(setting, spark), context_of(spark)
    task_cpus = max(1, int(float(get("spark.task.cpus", "1"))))
    master = str(context.master) if context else get("spark.master", "")
    if context and (local := re.fullmatch(r"local(\[(\d*).*\])?", master)):
        cores = int(local[2] or os.cpu_count() or 1) if local[1] else 1
        if not (local[2] or get("spark.default.parallelism", "")):
            cores = context.defaultParallelism  # the JVM knows a container's share of the cores
        return Resources(True, cores, task_cpus, machine_memory(get))
    registered = context.defaultParallelism if context else _remote_parallelism(spark)
    return cluster_resources(get, master, _release(spark), registered)


def _remote_parallelism(spark: "SparkSession") -> int:
    """Spark Connect tells its default parallelism only in a plan. No job runs for this."""
    plan = spark.sql("EXPLAIN SELECT * FROM range(1)").collect()[0][0]
    return int(splits[1]) if (splits := re.search(r"splits=(\d+)", plan)) else 1


def cluster_resources(
    get: Setting, master: str, release: tuple[int, ...], registered_cores: int
) -> Resources:
    task_cpus, manager = float(get("spark.task.cpus", "1")), master.partition(":")[0]
    executor_cores = int(get("spark.executor.cores", "1"))
    executors = get("spark.executor.instances", "1")
    if get("spark.dynamicAllocation.enabled", "false").lower() == "true":
        executors = get("spark.dynamicAllocation.maxExecutors", executors)
    cores = int(executors) * executor_cores
    if not get("spark.default.parallelism", ""):
        cores = max(cores, registered_cores)
    if manager not in ("yarn", "k8s"):  # which ignore this setting
        cores = int(get("spark.cores.max", "0")) or cores
    tasks = max(1, int(executor_cores / task_cpus))  # a task may take a fraction of a core
    memory = executor_task_memory(get, manager, executor_cores, tasks, release)
    return Resources(False, cores, max(1, int(task_cpus)), memory)


def require_room(resources: Resources) -> None:
    """Before the table is read: a container that runs out is killed, and tells nobody why."""
    if not resources.local and resources.memory < _PARTITION_BYTES:
        raise InputError(
            f"A Python task would have {resources.memory // 2**20:,} MB, and may need 1,024.\n"
            "Raise spark.executor.memoryOverhead to 2g or more for each task of an executor, and "
            "leave spark.executor.pyspark.memory unset. For a small graph, give --task-memory."
        )


def scan_options(spark: "SparkSession", resources: Resources, at_once: int) -> dict[str, Any]:
    """Options of `mapInArrow` that run this many of a scan's tasks in the place of one.

    A scan is mostly the JVM's work, which Python's threads cannot share. Spark can give a stage
    smaller tasks from release 4, on a cluster, and on the same executors if they are not dynamic.
    """
    is_dynamic = setting(spark, "spark.dynamicAllocation.enabled", "false").lower() == "true"
    context = context_of(spark)
    is_cluster = context and str(context.master).startswith(("spark://", "yarn", "k8s://"))
    if at_once == 1 or not is_cluster or is_dynamic or _release(spark) < (4, 0):
        return {}
    from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

    cpus = TaskResourceRequests().cpus(-(-resources.task_cpus // at_once))
    return {"profile": ResourceProfileBuilder().require(cpus).build}
