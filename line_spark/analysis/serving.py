"""Running `recommend` or `neighbours`: into memory, or into a folder."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from line_spark.fs import Location
from line_spark.log import log
from line_spark.search.runner import Runner
from line_spark.spark.storage import require_shared
from line_spark.store.output_folder import OutputFolder, Staging
from line_spark.store.version import Version

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# It writes Parquet files into a folder, and returns a record that sums them up.
Job = Callable[[Runner, Location], Any]
SUMMARY_KEY = b"line_spark.summary"


def collect(job: Job, version: Version) -> pa.Table:
    """In this process. The table's metadata has the summary, as JSON."""
    with Runner.here() as runner:
        folder = runner.folder / "results"
        summary = {"version": version.name, **asdict(job(runner, folder))}
        parts = []
        for file in folder.children():
            with file.reader() as stream:
                parts.append(pq.ParquetFile(stream).read())
    table = pa.concat_tables(parts)
    order = [
        (name, "ascending")
        for name in (*version.id_columns[::-1], "rank")
        if name in table.column_names
    ]
    return table.sort_by(order).replace_schema_metadata({SUMMARY_KEY: json.dumps(summary)})


def publish(
    job: Job,
    version: Version,
    output: OutputFolder,
    spark: "SparkSession | None",
    work_dir: str | None = None,
) -> dict[str, Any]:
    """On Spark if there is a session. Returns the summary."""
    with output.staging(work_dir) as staging, _runner(spark, staging) as runner:
        summary = asdict(job(runner, staging.folder))
        staging.publish(version, summary)
    log.info(
        f"Wrote {summary['rows']:,} rows from the version {version.name} to {output.location}."
    )
    return {"version": version.name, "space_id": version.manifest.space_id, **summary}


@contextlib.contextmanager
def _runner(spark: "SparkSession | None", staging: Staging) -> Iterator[Runner]:
    if spark is None:
        with Runner.here() as runner:
            yield runner
        return
    from line_spark.spark.session import task_runner

    with task_runner(spark, staging.work) as tasks:
        require_shared(tasks, [staging.work, staging.folder])
        yield Runner.on_spark(tasks)
