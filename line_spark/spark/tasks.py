"""Running Python functions on Spark's executors, through the DataFrame API alone."""

import gc
import pickle
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
from pyspark.errors import PythonException

from line_spark.errors import DivergedError, InputError, LineError
from line_spark.fs import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Result = TypeVar("Result")
_KNOWN_CAUSE = re.compile(r"^(?:line_spark\.[\w.]+Error|OSError): (.*)$", re.MULTILINE)


def map_partitions(
    frame: "DataFrame", function: Callable[[Iterator[pa.RecordBatch]], Iterator[Result]]
) -> list[Result]:
    """The small results that a function yields for each partition, in the partitions' order."""

    def task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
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
        rows = frame.mapInArrow(task, "results binary").collect()
    except PythonException as error:  # Spark has run out of retries
        if cause := _KNOWN_CAUSE.search(str(error)):
            raise LineError(cause[1]) from None
        raise
    results = [result for row in rows for result in pickle.loads(row.results)]
    for result in results:
        if isinstance(result, LineError):
            raise result
    return results


@dataclass(frozen=True)
class Crew:
    """The executors, and the folder through which they exchange packs."""

    spark: "SparkSession"
    folder: Location
    most_tasks: int = 2**24  # on one machine, more tasks than cores only add overhead

    def within(self, name: str) -> "Crew":
        return replace(self, folder=self.folder / name)

    def map(self, count: int, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """function(index, folder, *arguments) for each index below count, on the executors."""
        folder = self.folder

        def each(batches: Iterator[pa.RecordBatch]) -> Iterator[Result]:
            for batch in batches:
                for index in batch.column(0).to_pylist():
                    yield function(index, folder, *arguments)

        return map_partitions(
            self.spark.range(count, numPartitions=min(count, self.most_tasks)), each
        )
