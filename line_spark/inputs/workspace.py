"""The session and the scratch folders of a Python call, and getting Python's tables to Spark."""

import atexit
import os
import shutil
import tempfile
import uuid
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.files import Files
from line_spark.inputs.in_memory import Path, as_arrow, is_path, is_spark_frame
from line_spark.inputs.lakes import TABLE
from line_spark.inputs.parquet import read_parquet
from line_spark.spark.resources import resources_of
from line_spark.spark.session import current_session, task_runner
from line_spark.spark.storage import require_shared


@dataclass(frozen=True)
class Workspace:
    spark: SparkSession
    work_dir: str | None

    @classmethod
    def of(cls, work_dir: str | None, *tables: Any) -> "Workspace":
        """On the session of any DataFrame among the tables."""
        if frames := [table for table in tables if is_spark_frame(table)]:
            return cls(frames[0].sparkSession, work_dir)
        catalog = any(isinstance(table, str) and table.startswith(TABLE) for table in tables)
        return cls(current_session(catalog), work_dir)

    def folder(self) -> Location:
        """A new one in workDir, or else a temporary one that lasts as long as Python."""
        if self.work_dir:
            return Location.of(self.work_dir) / f"line-{uuid.uuid4().hex[:12]}"
        return temporary_folder()

    def temporary_folder(self) -> Location:
        """One that lasts as long as Python, in workDir too."""
        atexit.register((folder := self.folder()).delete)
        return folder

    def address(self, table: Any) -> str:
        """Where the job's readers find a table, as they would any other."""
        if is_path(table):
            return self.from_here(table) if os.path.exists(table) else os.fspath(table)
        if is_spark_frame(table):
            # It stays, since dropping a view would uncache the user's DataFrame.
            table.createTempView(view := f"line_spark_{uuid.uuid4().hex}")
            return TABLE + view
        return self._write(as_arrow(table))

    def from_here(self, path: Path) -> str:
        """A local JVM keeps the working folder that it started in, where a notebook may move on."""
        is_ours = resources_of(self.spark).local and ":" not in os.fspath(path).partition("/")[0]
        return os.path.abspath(path) if is_ours else os.fspath(path)

    def frame(self, table: Any) -> DataFrame:
        if is_spark_frame(table):
            return table
        return self.read(self._write(as_arrow(table)))

    def read(self, address: str) -> DataFrame:
        """A table that `address` wrote."""
        return read_parquet(Files.at(self.spark, address), [])

    def _write(self, rows: pa.Table) -> str:
        if twice := [name for name in rows.column_names if rows.column_names.count(name) > 1]:
            raise InputError(f"The table has two columns named '{twice[0]}'. Rename one.")
        folder = self.temporary_folder()
        if not resources_of(self.spark).local:
            with task_runner(self.spark, folder, task_memory=1) as tasks:
                require_shared(tasks, [folder])
        with (file := folder / "rows.parquet").replacing() as stream:
            rows = rows.replace_schema_metadata()
            pq.write_table(rows, stream, coerce_timestamps="us", allow_truncated_timestamps=True)
        return file.spark_address


def temporary_folder() -> Location:
    folder = tempfile.mkdtemp(prefix="line-spark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Location.of(folder)
