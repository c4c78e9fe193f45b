"""Validating each row, in one query, so that the table is read once."""

import enum
import functools
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import column, find, quoted, reading, require
from line_spark.inputs.id_kinds import INTEGERS, id_type
from line_spark.inputs.relations import Edges, RelationTable
from line_spark.inputs.sources import spark_frame
from line_spark.inputs.times import decay, selected, time_of
from line_spark.inputs.weights import HEAVIEST, LIGHTEST
from line_spark.relation_options import naming
from line_spark.schema import Relation, Schema
from line_spark.store import blocklist


class DropReason(enum.IntEnum):
    """Why a row is left out."""

    NONE = 0
    NULL_SOURCE = 1
    NULL_TARGET = 2
    NULL_WEIGHT = 3
    ZERO_WEIGHT = 4
    SELF_LOOP = 5
    EXCLUDED = 6
    LOW_DEGREE = 7
    BAD_WEIGHT = 8


def weight_source(rows: DataFrame, settings: Settings) -> str:
    """SQL for a row's weight."""
    if settings.weight_expr:
        return settings.weight_expr
    if settings.weight_col:
        return quoted(require(rows, settings.weight_col, "--weight-col"))
    usual = find(rows, "weight")
    return quoted(usual) if usual else "1"


def validated_rows(edges: Edges, settings: Settings, blocked: pa.Table | None = None) -> DataFrame:
    """src, dst, reason, weight and rows, the number of the table's rows that a line stands for.

    With several relations there is also `relation`. With --time-col there is `time`, the latest of
    those rows', and perhaps the `earliest`. Dropped rows stay, with their reason, so that they can
    be counted without a second read.
    """
    schema = edges.schema
    pairs = _with_drop_reasons(_standard(edges), schema, blocked).drop("cell")
    if any(each.symmetric for each in schema.relations):
        swap = _of_relation(schema, lambda each: each.symmetric) & (F.col("src") > F.col("dst"))
        pairs = pairs.withColumns(
            {
                "src": F.when(swap, F.col("dst")).otherwise(F.col("src")),
                "dst": F.when(swap, F.col("src")).otherwise(F.col("dst")),
            }
        )
    # Rounded to float, so that their sum in double hardly depends on the order of the rows.
    pairs = pairs.withColumn("weight", F.col("weight").cast("float").cast("double"))
    if settings.min_degree > 1:
        pairs = _drop_low_degrees(pairs, schema, settings.min_degree)
    else:
        pairs = pairs.withColumn("rows", F.lit(1).cast("byte"))
    if not any(table.settings.time_col for table in edges.tables):
        pairs = pairs.drop("time", "earliest")
    return pairs if len(schema.relations) > 1 else pairs.drop("relation")


def bad_weight_example(edges: Edges, relation: int, blocked: pa.Table | None) -> str:
    """A row with a bad weight, which is shown as it is written. This reads the table again."""
    checked = _with_drop_reasons(_standard(edges), edges.schema, blocked)
    checked = checked.where(F.col("relation") == relation)
    row = checked.where(F.col("reason") == int(DropReason.BAD_WEIGHT)).first()
    return f"{row.src!r} -> {row.dst!r} with weight {str(row.cell)[:80]}" if row else "none now"


def standard_ends(rows: DataFrame, settings: Settings) -> tuple[Column, Column]:
    """The two id columns in one type, with empty text as null."""
    is_text = id_type(rows, settings) == "string"

    def end(given: str) -> Column:
        ids = column(require(rows, given, "")).cast("string" if is_text else "long")
        return F.when(ids != "", ids) if is_text else ids

    return end(settings.src_col), end(settings.dst_col)


def clean_arcs(rows: DataFrame, settings: Settings) -> DataFrame:
    """The kept rows as `src` and `dst` in text; both ways round if they have no direction."""
    pairs = validated_rows(Edges.plain(rows, replace(settings, relation_col=None)), settings).where(
        F.col("reason") == int(DropReason.NONE)
    )
    ways = (
        [("src", "dst")]
        if settings.directed or settings.bipartite
        else [("src", "dst"), ("dst", "src")]
    )
    arcs = [
        F.struct(F.col(a).cast("string").alias("src"), F.col(b).cast("string").alias("dst"))
        for a, b in ways
    ]
    return pairs.select(F.inline(F.array(*arcs)))


def _of_relation(schema: Schema, value: Callable[[Relation], int | bool]) -> Column:
    """A property of each row's relation."""
    values = [*map(value, schema.relations)]
    if len(set(values)) == 1:
        return F.lit(values[0])
    return F.array(*map(F.lit, values))[F.col("relation")]


def _sides(schema: Schema) -> dict[str, Column]:
    """The side of each row's two ends."""
    return {
        "src": _of_relation(schema, lambda each: each.source),
        "dst": _of_relation(schema, lambda each: each.target),
    }


def _standard(edges: Edges) -> DataFrame:
    is_text, tables = edges.id_types.common == "string", []
    for table in edges.tables:
        with naming(table.name), reading(table.settings.edges or "the edges"):
            tables.append(_standard_table(table, edges.relation_of_rows(table), is_text))
    return functools.reduce(lambda one, other: one.union(other), tables)


def _standard_table(table: RelationTable, relation: Column, is_text: bool) -> DataFrame:
    rows, settings = table.rows, table.settings
    (first, second), source = standard_ends(rows, settings), weight_source(rows, settings)
    time = time_of(rows, settings) if settings.time_col else F.lit(None).cast("long")
    ends = selected(rows, settings).select(
        (first.cast("string") if is_text else first).alias("src"),
        (second.cast("string") if is_text else second).alias("dst"),
        F.expr(source).alias("weight"),
        time.alias("time"),
        relation.cast("short").alias("relation"),
    )
    weight_kind = dict(ends.dtypes)["weight"]
    if not weight_kind.startswith((*INTEGERS, "float", "double", "decimal", "string", "boolean")):
        raise InputError(f"Weights must be numbers, but {source} is {weight_kind}.")
    number = F.expr("try_cast(weight as double)")
    if weight_kind == "string":
        number = F.when(F.col("weight") != "", F.coalesce(number, F.lit(float("nan"))))
    if settings.half_life:  # a bad weight must stay bad
        factor = F.when(number.between(0, HEAVIEST), decay(F.col("time"), settings)).otherwise(1)
        number *= factor
    cell = F.col("weight").cast("string").alias("cell")
    return ends.select("src", "dst", "time", "relation", number.alias("weight"), cell)


def digest_of(name: str) -> Column:
    """The same hash of an id as `blocklist.of_ids` makes."""
    digits = F.sha2(F.concat(F.lit(blocklist.PREFIX), F.col(name).cast("string")), 256)
    return F.conv(F.substring(digits, 1, blocklist.HEX_DIGITS), 16, 10).cast("long")


def _with_drop_reasons(rows: DataFrame, schema: Schema, blocked: pa.Table | None) -> DataFrame:
    source, target, weight = F.col("src"), F.col("dst"), F.col("weight")
    excluded = F.lit(False)
    if blocked is not None and len(blocked):
        listed = blocklist.by_side(blocked, schema)
        frame = spark_frame(rows.sparkSession, listed, "digest long, side int")
        for end, side in _sides(schema).items():
            digests = F.broadcast(frame.toDF(f"no_{end}", f"side_{end}"))
            matches = (digest_of(end) == F.col(f"no_{end}")) & (side == F.col(f"side_{end}"))
            rows = rows.join(digests, matches, "left")
            excluded |= F.col(f"no_{end}").isNotNull()
        # An excluded id must not even reach the work folder.
        source, target = (F.when(F.col(f"no_{s}").isNull(), F.col(s)) for s in ("src", "dst"))
    reason = F.lit(int(DropReason.NONE))
    for condition, outcome in reversed(
        [
            (excluded, DropReason.EXCLUDED),
            (source.isNull(), DropReason.NULL_SOURCE),
            (target.isNull(), DropReason.NULL_TARGET),
            (weight.isNull(), DropReason.NULL_WEIGHT),
            (weight == 0, DropReason.ZERO_WEIGHT),
            (~weight.between(0, HEAVIEST), DropReason.BAD_WEIGHT),  # Spark sorts NaN above infinity
            (weight < LIGHTEST, DropReason.ZERO_WEIGHT),
            (
                (source == target) & _of_relation(schema, lambda each: each.within_type),
                DropReason.SELF_LOOP,
            ),
        ]
    ):
        reason = F.when(condition, int(outcome)).otherwise(reason)
    return rows.select(
        source.alias("src"),
        target.alias("dst"),
        "weight",
        "cell",
        "time",
        "relation",
        reason.cast("byte").alias("reason"),
    )


def _drop_low_degrees(pairs: DataFrame, schema: Schema, least: int) -> DataFrame:
    """Windows, where joins would read the table twice."""
    pairs = pairs.groupBy("src", "dst", "relation", "reason").agg(
        F.sum("weight").alias("weight"),
        F.count("*").alias("rows"),
        F.max("time").alias("time"),
        F.min("time").alias("earliest"),
    )
    outgoing, kept = F.col("outgoing"), F.col("reason") == 0
    ends = pairs.select("*", F.explode(F.array(F.lit(True), F.lit(False))).alias("outgoing"))
    own = F.when(outgoing, F.col("src")).otherwise(F.col("dst"))
    other = F.when(outgoing, F.col("dst")).otherwise(F.col("src"))
    source, target = _sides(schema).values()
    vertex = Window.partitionBy(own, F.when(outgoing, source).otherwise(target), kept)
    ends = ends.withColumn(
        "place",
        F.dense_rank().over(vertex.orderBy(other, F.when(outgoing, target).otherwise(source))),
    )
    ends = ends.withColumn("degree", F.max("place").over(vertex))
    pairs = ends.groupBy(
        "src", "dst", "relation", "reason", "weight", "rows", "time", "earliest"
    ).agg(F.min("degree").alias("degree"))
    low = kept & (F.col("degree") < least)
    return pairs.withColumn(
        "reason", F.when(low, int(DropReason.LOW_DEGREE)).otherwise(F.col("reason")).cast("byte")
    ).drop("degree")
