"""Opening the table of --features, and finding its columns."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, NumericType

from line_spark.errors import InputError, redact
from line_spark.inputs.columns import column, find, quoted, reading
from line_spark.inputs.id_types import as_text
from line_spark.inputs.sources import ID_TYPES, table_with_ids
from line_spark.store.manifest import Snapshot

_LABEL_TYPES = ("string", "varchar", "char", "tinyint", "smallint", "int", "bigint", "boolean")


@dataclass(frozen=True)
class FeatureTable:
    """`rows` has `id` as text, perhaps `type`, and either `values` or `feature` and `weight`."""

    name: str  # for messages
    rows: DataFrame
    snapshot: Snapshot | None

    @property
    def has_arrays(self) -> bool:
        return "values" in self.rows.columns

    @property
    def has_types(self) -> bool:
        return "type" in self.rows.columns


def open_features(
    spark: SparkSession, path: str, nulls: list[str], snapshot: Snapshot | None = None
) -> FeatureTable:
    with reading(path):
        table = table_with_ids(spark, path, ["id", "feature", "weight"], nulls, snapshot)
        rows, name = table.rows, redact(path)
        kinds = find(rows, "type") or find(rows, "side")
        types = [column(kinds).cast("string").alias("type")] if kinds else []
        chosen = rows.select(_ids(rows, name), *types, *_features(rows, name))
    return FeatureTable(name, chosen, table.snapshot)


def _ids(rows: DataFrame, table: str) -> Column:
    if not (name := find(rows, "id")):
        raise _lacking(rows, table, "a column 'id'")
    if not (kind := dict(rows.dtypes)[name]).startswith(ID_TYPES) or kind == "float":
        raise InputError(f"Ids must be integers or text, but those in {table} are {kind}.")
    ids = as_text(name, rows.schema[name].dataType)
    return F.when(ids != "", ids).alias("id")


def _features(rows: DataFrame, table: str) -> list[Column]:
    arrays = [
        each.name
        for each in rows.schema
        if isinstance(each.dataType, ArrayType)
        and isinstance(each.dataType.elementType, NumericType)
    ]
    name = find(rows, "feature")
    if name in arrays or (not name and len(arrays) == 1):
        return [column(name or arrays[0]).cast("array<float>").alias("values")]
    if not name:
        raise _lacking(rows, table, "a column 'feature', or just one that is an array of numbers")
    kind = dict(rows.dtypes)[name]
    if kind == "array<string>":
        return [F.explode(column(name)).alias("feature"), _weights(rows, table)]
    if not kind.startswith(_LABEL_TYPES):
        raise InputError(
            f"A feature must be text or an integer, but those in {table} are {kind}.\n"
            "Put an amount in the column 'weight', or give each vertex an array of numbers."
        )
    return [column(name).cast("string").alias("feature"), _weights(rows, table)]


def _weights(rows: DataFrame, table: str) -> Column:
    """Text that is no number becomes NaN, and so is refused and not dropped."""
    if not (name := find(rows, "weight")):
        return F.lit(1.0).alias("weight")
    kind = rows.schema[name].dataType
    if not (isinstance(kind, NumericType) or kind.simpleString() in ("string", "boolean")):
        raise InputError(
            f"Weights must be numbers, but those in {table} are {kind.simpleString()}."
        )
    number = F.coalesce(F.expr(f"try_cast({quoted(name)} as double)"), F.lit(float("nan")))
    return F.when(column(name).isNotNull(), number).alias("weight")


def _lacking(rows: DataFrame, table: str, what: str) -> InputError:
    return InputError(f"{table} needs {what}. Its columns are: {', '.join(rows.columns)}.")
