"""Reading a Delta or an Iceberg table at one snapshot, so that every scan sees the same rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pyspark.errors import AnalysisException, IllegalArgumentException
from pyspark.sql import DataFrame, SparkSession

from line_spark.inputs.columns import quoted, resolved
from line_spark.inputs.lakes import DELTA, LAKES
from line_spark.log import log
from line_spark.store.manifest import Snapshot


@dataclass(frozen=True)
class Table:
    rows: DataFrame
    snapshot: Snapshot | None = None


def sql_name(name: str) -> str:
    """A table's name, with each part quoted, so that it can only ever be a name."""
    parts = re.findall(r"`((?:[^`]|``)*)`|([^.]+)", name)
    return ".".join(quoted(plain or inner.replace("``", "`")) for inner, plain in parts)


def described(spark: SparkSession, name: str) -> dict[str, str]:
    """What the catalog says of a table or a view, such as its Type, Provider and Location."""
    rows = [tuple(row) for row in spark.sql(f"DESCRIBE TABLE EXTENDED {sql_name(name)}").collect()]
    names = [row[0] for row in rows]
    heading = "# Detailed Table Information"  # above it are the columns, which may have any name
    return {row[0]: row[1] for row in rows[names.index(heading) :]} if heading in names else {}


def by_name(spark: SparkSession, name: str, wanted: Snapshot | None) -> Table:
    rows, kind = resolved(spark.table(name)), described(spark, name).get("Provider", "").lower()
    if kind not in LAKES:
        return Table(rows)
    table = sql_name(name)

    def read(number: int) -> DataFrame:
        return spark.sql(f"SELECT * FROM {table} VERSION AS OF {number:d}")

    newest = _delta_version(spark, table) if kind == DELTA else _main(spark.table(f"{table}.refs"))
    return _pinned(rows, kind, read, newest, wanted)


def by_path(
    spark: SparkSession, path: str, kind: str, rows: DataFrame, wanted: Snapshot | None
) -> Table:
    """`rows` is the table as it is now."""
    if kind not in LAKES:
        return Table(rows)

    def read(number: int) -> DataFrame:
        return spark.read.load(path, kind, versionAsOf=number)

    newest: int | None
    if kind == DELTA:
        newest = _delta_version(spark, f"delta.{quoted(path)}")
    else:
        newest = _main(spark.read.load(f"{path}#refs", kind))
    return _pinned(rows, kind, read, newest, wanted)


def _pinned(
    rows: DataFrame,
    kind: str,
    read: Callable[[int], DataFrame],
    newest: int | None,
    wanted: Snapshot | None,
) -> Table:
    if wanted and wanted.format == kind and wanted.id != newest:
        try:
            table = Table(resolved(read(wanted.id)), wanted)
            log.info(f"Reading the table at snapshot {wanted.id}, as the first attempt did.")
            return table
        except (AnalysisException, IllegalArgumentException):
            log.info(f"The first attempt's snapshot, {wanted.id}, has expired.")
    return Table(rows) if newest is None else Table(read(newest), Snapshot(kind, newest))


def _delta_version(spark: SparkSession, table: str) -> int:
    return spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").collect()[0]["version"]


def _main(references: DataFrame) -> int | None:
    """The snapshot of an Iceberg table's main branch. An empty table has none."""
    return next((row.snapshot_id for row in references.collect() if row.name == "main"), None)
