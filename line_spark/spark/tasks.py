"""Running Python functions on Spark's executors, through the DataFrame API alone."""

import functools
import gc
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from line_spark.errors import DivergedError, InputError, LineError
from line_spark.fs import Location, parallel_map
from line_spark.spark.credentials import with_drivers_credentials
from line_spark.spark.progress import Progress
from line_spark.spark.resources import (
    BATCH_BYTES,
    BATCH_ROWS,
    Resources,
    limits_batch_bytes,
    setting,
)
from line_spark.spark.shuffle import SCHEMA, Arrivals, Envelope, Inbox, Shuffle, routes_to

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Result = TypeVar("Result")
Batches = Iterator[pa.RecordBatch]
_KNOWN_CAUSE = re.compile(r"^(?:line_spark\.[\w.]+Error|OSError): (.*)$", re.MULTILINE)
_LARGEST_BATCH = 160 * 2**20


@dataclass(frozen=True)
class TaskRunner:
    """The executors, and the folder in which their tasks keep files."""

    spark: "SparkSession"
    folder: Location
    resources: Resources
    progress: Progress
    threads: int  # calls that one task makes side by side, to use all of spark.task.cpus
    label: str = ""  # the start of each job's description

    def within(self, name: str) -> "TaskRunner":
        return replace(self, folder=self.folder / name)

    def labelled(self, label: str) -> "TaskRunner":
        return replace(self, label=f"{self.label}, {label}" if self.label else label)

    @property
    def one_at_a_time(self) -> "TaskRunner":
        """For functions that need a whole task's memory, and start their own threads."""
        return replace(self, threads=1)

    def map(
        self, description: str, count: int, function: Callable[..., Result], *arguments: Any
    ) -> list[Result]:
        """One Spark job: function(index, *arguments) for each index below `count`.

        An argument that is a Shuffle is run first, and the function gets an Inbox in its place.
        """
        frame, calls = self._stage(count, function, arguments)
        threads = self.threads

        def call_all(batches: Batches) -> Iterator[tuple[int, Result]]:
            for some in calls(batches):
                results = parallel_map(lambda call: call(), list(some.values()), threads)
                yield from zip(some, results, strict=True)

        with self.progress.job(f"{self.label}: {description}" if self.label else description):
            results = dict(map_partitions(frame, call_all))
        return [results[index] for index in range(count)]

    def _stage(
        self, count: int, function: Callable[..., Any], arguments: Iterable[Any]
    ) -> tuple["DataFrame", "_Calls"]:
        """A stage's input, and the calls that each of its tasks must make."""
        arguments = list(arguments)
        remote = {
            place: argument
            for place, argument in enumerate(arguments)
            if isinstance(argument, Shuffle) and not (count == 1 and _fits_one_task(argument))
        }
        kept = [None if place in remote else argument for place, argument in enumerate(arguments)]
        calls = _Calls(function, kept, list(remote), self.threads)
        tasks = -(-count // self.threads)
        if not remote:
            # On one machine, more tasks than cores only add overhead.
            most = self.resources.cores if self.resources.local else tasks
            return self.spark.range(count, numPartitions=min(tasks, most)), calls
        routes = routes_to(tasks)[np.arange(count) // self.threads]
        piece_bytes = _piece_bytes(self.spark)
        sent = [
            self._map_outputs(shuffle, Envelope(place, routes, piece_bytes))
            for place, shuffle in remote.items()
        ]
        return functools.reduce(lambda one, other: one.union(other), sent).repartition(
            tasks, "route"
        ), calls

    def _map_outputs(self, shuffle: Shuffle, envelope: Envelope) -> "DataFrame":
        frame, calls = self._stage(shuffle.senders, shuffle.send, shuffle.arguments)
        threads = self.threads

        def send_all(batches: Batches) -> Batches:
            gc.freeze()
            for some in calls(batches):
                if 0 in some:
                    yield envelope.roll_call()
                senders = [envelope.rows(sender, call()) for sender, call in some.items()]
                # A batch from each sender at a time, so that none has to hold all its messages.
                while rows := [*filter(None, parallel_map(_next_or_none, senders, threads))]:
                    yield from rows
            pa.default_memory_pool().release_unused()

        return frame.mapInArrow(with_drivers_credentials(self.spark, send_all), SCHEMA)


@dataclass(frozen=True)
class _Calls:
    """In a task: its calls of a stage's function, by index, as many at a time as it has threads."""

    function: Callable[..., Any]
    arguments: list[Any]
    shuffled: list[int]  # the places of the arguments that arrive through Spark
    threads: int

    def __call__(self, batches: Batches) -> Iterator[dict[int, Callable[[], Any]]]:
        if not self.shuffled:
            indexes = [index for batch in batches for index in batch.column(0).to_pylist()]
            yield from self._in_groups({index: {} for index in indexes})
            return
        arrivals = Arrivals(batches)
        try:
            yield from self._in_groups(arrivals.inboxes)
        finally:
            arrivals.close()

    def _in_groups(self, inboxes: dict[int, Any]) -> Iterator[dict[int, Callable[[], Any]]]:
        indexes = sorted(inboxes)
        for first in range(0, len(indexes), self.threads):
            group = indexes[first : first + self.threads]
            yield {index: functools.partial(self._call, index, inboxes[index]) for index in group}

    def _call(self, index: int, inboxes: dict[int, Inbox]) -> Any:
        arguments = [
            inboxes[place] if place in self.shuffled else _run_here(argument)
            for place, argument in enumerate(self.arguments)
        ]
        return self.function(index, *arguments)


def _piece_bytes(spark: "SparkSession") -> int:
    """Where Spark limits a batch by its rows alone, as 3.5 does, the rows must be small."""
    if limits_batch_bytes(spark) and setting(spark, BATCH_BYTES, ""):
        return 2**18
    batch_rows = int(setting(spark, BATCH_ROWS, "10000"))
    return int(np.clip(_LARGEST_BATCH // max(1, batch_rows), 2**10, 2**14))


def _fits_one_task(shuffle: Shuffle) -> bool:
    """From one sender to one receiver nothing has to move, so both can run in the same task."""
    earlier = [argument for argument in shuffle.arguments if isinstance(argument, Shuffle)]
    return shuffle.senders == 1 and all(map(_fits_one_task, earlier))


def _run_here(argument: Any) -> Any:
    if not isinstance(argument, Shuffle):
        return argument
    return Inbox.of(argument.send(0, *map(_run_here, argument.arguments)))


def _next_or_none(batches: Batches) -> pa.RecordBatch | None:
    return next(batches, None)


def map_partitions(
    frame: "DataFrame", function: Callable[[Batches], Iterator[Result]], **options: Any
) -> list[Result]:
    """The small results that a function yields for each partition, in the partitions' order."""
    from pyspark.errors import PythonException  # so that reading a store does not load PySpark

    def task(batches: Batches) -> Batches:
        # Spark's worker collects garbage after each task; spare it numba's many lasting objects.
        gc.freeze()
        results: list[Any]
        try:
            results = list(function(batches))
        except (InputError, DivergedError) as error:  # no retry of the task could help
            results = [error]
        pa.default_memory_pool().release_unused()
        yield pa.record_batch({"results": [pickle.dumps(results)]})

    try:
        rows = frame.mapInArrow(
            with_drivers_credentials(frame.sparkSession, task), "results binary", **options
        ).collect()
    except PythonException as error:  # Spark has run out of retries
        if cause := _KNOWN_CAUSE.search(str(error)):
            raise LineError(cause[1]) from None
        raise
    results = [result for row in rows for result in pickle.loads(row.results)]
    for result in results:
        if isinstance(result, LineError):
            raise result
    return results
