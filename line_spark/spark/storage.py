"""Trying the storage from the executors: whether they can use it, and how fast it is."""

import statistics
import time
import uuid

import numpy as np

from line_spark.array_files import store_array
from line_spark.errors import InputError
from line_spark.fs import Location, is_denied
from line_spark.log import log
from line_spark.spark.tasks import TaskRunner

_MOST_PROBES = 64
_BYTES_TO_TIME = 2**25


def require_shared(tasks: TaskRunner, folders: list[Location]) -> None:
    """Fail at once unless executors can read and write these folders."""
    probes = [folder / f".probe-{uuid.uuid4().hex}" for folder in folders]
    try:
        for probe in probes:
            probe.write_text("")
        count = min(tasks.resources.slots, _MOST_PROBES)
        tasks.one_at_a_time.map("probe the storage", count, _probe, probes)
    finally:
        for probe in probes:
            probe.delete()


def _probe(index: int, probes: list[Location]) -> None:
    for probe in probes:
        try:
            own = probe.parent / f"{probe.name}-{index}"  # a store may limit writes to one name
            own.write_text(probe.read_text())
            own.delete()
        except OSError as error:
            if not (isinstance(error, FileNotFoundError) or is_denied(error)):
                raise
            raise InputError(
                f"The executors cannot use {probe.parent} ({error}).\n"
                "Put --output and --work-dir where every machine sees them: s3://, gs:// "
                "or a shared mount, with credentials in the executors' environment."
            ) from None


def measure_storage(tasks: TaskRunner) -> float:
    """The bytes a second at which a task writes and reads its folder, while the others do too."""
    tasks, count = tasks.within("speed").one_at_a_time, min(tasks.resources.slots, _MOST_PROBES)
    rate = statistics.median(tasks.map("time the storage", count, _time_a_file, tasks.folder))
    tasks.folder.delete()
    log.info(f"A task moves about {rate / 2**20:,.0f} MB a second to and from the work folder.")
    return rate


def _time_a_file(index: int, folder: Location) -> float:
    content = np.random.default_rng(index).integers(0, 2**63, _BYTES_TO_TIME // 8)
    store_array(folder, "connect", index, content[:1])
    started = time.perf_counter()
    store_array(folder, "speed", index, content).read().sum()
    return 2 * _BYTES_TO_TIME / (time.perf_counter() - started)
