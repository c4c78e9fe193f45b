"""Opening users' tables: Parquet, text, any Spark format, or the catalog."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from line_spark.config import Settings
from line_spark.errors import InputError, redact
from line_spark.inputs.columns import column, find, reading, resolved
from line_spark.inputs.edge_layout import edge_layout
from line_spark.inputs.files import Files
from line_spark.inputs.id_types import text_with_typed_ids, with_typed_ids
from line_spark.inputs.ids import TYPE_COLUMNS, parse_ids, with_sides
from line_spark.inputs.lakes import TABLE
from line_spark.inputs.layout import id_table_layout
from line_spark.inputs.parquet import read_parquet, require_in_every_file
from line_spark.inputs.snapshots import Table, by_name, by_path
from line_spark.inputs.text import head_of, read_text
from line_spark.inputs.times import selected
from line_spark.log import log
from line_spark.spark.tasks import map_partitions
from line_spark.store.manifest import Snapshot

MOST_IDS = 10_000_000
_TEXT_FORMATS = ("text", "csv")
ID_TYPES = (
    "string",
    "varchar",
    "char",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "decimal",
    "float",
    "double",
    "void",
)


@dataclass(frozen=True)
class _Parquet:
    files: Files


@dataclass(frozen=True)
class _Text:
    files: Files
    first_head: list[str]


def edge_table(
    spark: SparkSession, settings: Settings, given: DataFrame | None, snapshot: Snapshot | None
) -> Table:
    """The user's DataFrame, or else the table that the settings name, at a snapshot if it has that."""
    if given is not None:
        return Table(with_typed_ids(given, settings))
    if not settings.edges:
        raise InputError("--edges is required.")
    ends = [settings.src_col, settings.dst_col]
    used = ends if settings.weight_expr else [*ends, settings.weight_col or "weight"]
    with reading(settings.edges):
        match _open(spark, settings.edges, settings.format, snapshot):
            case _Text(files, head):
                table = read_text(
                    files,
                    head,
                    lambda lines, first: edge_layout(lines, settings, first),
                    settings.null_values,
                )
                if not table.parts:
                    raise InputError(f"The edge table {settings.edges} is empty.")
                table.require_in_every_file(used)
                return Table(text_with_typed_ids(table, settings))
            case _Parquet(files):
                rows = read_parquet(files, ends)
                require_in_every_file(files, selected(rows, settings), used)
                return Table(with_typed_ids(rows, settings))
            case Table(rows, read_at):
                return Table(with_typed_ids(rows, settings), read_at)


def table_with_ids(
    spark: SparkSession, path: str, used: list[str], nulls: list[str], snapshot: Snapshot | None
) -> Table:
    """A table with a column `id`. No file may lack one of the `used` columns that another has."""
    match _open(spark, path, None, snapshot):
        case _Text(files, head):
            table = read_text(files, head, lambda lines, _: id_table_layout(lines), nulls)
            if not table.parts:
                raise InputError(f"{redact(path)} is empty.")
            table.require_in_every_file(used)
            table.survey()
            return Table(table.rows)
        case _Parquet(files):
            rows = read_parquet(files, ["id"])
            require_in_every_file(files, rows, used)
            return Table(rows)
        case Table() as opened:
            return opened


def read_edges(spark: SparkSession, settings: Settings) -> DataFrame:
    return edge_table(spark, settings, None, None).rows


def read_ids(
    spark: SparkSession,
    path: str,
    id_type: str,
    has_types: bool,
    types: Mapping[str, str] | None = None,
    default: str | None = None,
) -> pa.Table:
    """A list of distinct vertices as `id` and `side`, which is null for an id of any type.

    `types` and `default` are as in `with_sides`.
    """
    with reading(path):
        cells = _id_cells(spark, path)
    ids = parse_ids(cells["id"], id_type, path)
    listed = with_sides(cells.set_column(0, "id", ids), types or {}, path, default)
    if ids.null_count:
        log.info(f"{redact(path)}: {ids.null_count:,} rows have no id.")
    if not has_types:
        listed = listed.set_column(1, "side", pa.nulls(len(ids), pa.string()))
    listed = listed.filter(pc.is_valid(ids))
    return listed.group_by(["id", "side"], use_threads=False).aggregate([])


def spark_frame(spark: SparkSession, table: pa.Table, schema: str) -> DataFrame:
    takes_arrow = hasattr(DataFrame, "toArrow") and len(table)  # since Spark 4
    return spark.createDataFrame(table if takes_arrow else table.to_pandas(), schema)


def absolute_address(path: str | None, rows: DataFrame) -> str | None:
    """Where the rows came from, for a later command in another folder."""
    if not path or ":" in path.partition("/")[0]:
        return path
    files = rows.inputFiles()  # Iceberg lists none
    is_local = files[0].startswith("file:") if files else os.path.exists(path)
    return os.path.abspath(path) if is_local else path


def _id_cells(spark: SparkSession, path: str) -> pa.Table:
    nothing = pa.table({name: pa.array([], pa.string()) for name in ("id", *TYPE_COLUMNS)})
    match _open(spark, path, None):
        case _Text(files, head):
            table = read_text(files, head, lambda lines, _: id_table_layout(lines))
            if not table.parts:
                return nothing
            _require_few(table.rows, path)
            table.survey()
            rows = table.rows
        case _Parquet(files):
            rows = _require_few(read_parquet(files, ["id"]), path)
            require_in_every_file(files, rows, ["id"])
        case Table(rows):
            _require_few(rows, path)
    name = rows.columns[0] if len(rows.columns) == 1 else find(rows, "id")
    if name is None or name.lower() in (*TYPE_COLUMNS, "__index_level_0__"):
        raise InputError(f"{path} needs a column 'id'. Its columns are: {', '.join(rows.columns)}.")
    kind = dict(rows.dtypes)[name]
    if not kind.startswith(ID_TYPES):
        raise InputError(f"Ids must be integers or text, but those in {path} are {kind}.")
    sides = [
        (column(found) if (found := find(rows, each)) else F.lit(None)).cast("string").alias(each)
        for each in TYPE_COLUMNS
    ]
    batches = map_partitions(rows.select(column(name).alias("id"), *sides), iter)
    return pa.Table.from_batches(batches) if batches else nothing


def _require_few(rows: DataFrame, path: str) -> DataFrame:
    if rows.limit(MOST_IDS + 1).count() > MOST_IDS:
        raise InputError(f"{path} has more than {MOST_IDS:,} rows, the limit for a list of ids.")
    return rows


def _open(
    spark: SparkSession, path: str, kind: str | None, snapshot: Snapshot | None = None
) -> Table | _Parquet | _Text:
    if path.startswith(TABLE):
        return by_name(spark, path.removeprefix(TABLE), snapshot)
    kind = kind and kind.lower()
    if kind and kind not in ("parquet", *_TEXT_FORMATS):
        return _load(spark, path, kind, snapshot)
    files = Files.at(spark, path)
    may_be_text = not any(name.endswith((".parquet", ".metadata.json")) for name in files.names)
    if files.names and kind != "parquet" and may_be_text:
        head = head_of(files, files.names[0])
        if kind or not (head and head[0].startswith("PAR1\x15")):
            return _Text(files, head)
    if lake := files.lake_format():
        return _load(spark, path, lake, snapshot)
    if not files.names:
        raise InputError(
            f"{path} holds no file that Spark reads. It is empty, or else has names that start "
            "with _ or a dot, which Spark takes for hidden: rename those files."
        )
    return _Parquet(files)


def _load(spark: SparkSession, path: str, kind: str, snapshot: Snapshot | None) -> Table:
    try:
        options = {"mergeSchema": "true"} if kind == "orc" else {}
        rows = resolved(spark.read.options(**options).load(path, kind))
    except Exception as error:
        if "DATA_SOURCE_NOT_FOUND" not in str(error):
            raise
        raise InputError(
            f"{path} needs Spark's format '{kind}', whose JAR this session lacks.\n"
            "Add it with spark-submit's --packages or --jars."
        ) from None
    return by_path(spark, path, kind, rows, snapshot)
