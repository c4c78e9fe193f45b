"""Validating each row, in one query, so that the table is read once."""

import enum

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import column, find, quoted, require
from line_spark.inputs.sources import spark_frame
from line_spark.inputs.times import decay, selected, time_of
from line_spark.inputs.weights import HEAVIEST, LIGHTEST
from line_spark.store import blocklist

_INTEGERS = ["tinyint", "smallint", "int", "bigint"]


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


def id_type(rows: DataFrame, settings: Settings) -> str:
    """The Spark type that holds the ids of both columns."""
    kinds = {}
    for given, flag in [(settings.src_col, "--src-col"), (settings.dst_col, "--dst-col")]:
        name = require(rows, given, flag)
        kind = dict(rows.dtypes)[name]
        if kind.startswith("decimal") and kind.endswith(",0)"):
            kind = "bigint" if int(kind[8:-3]) <= 18 else "string"
        kinds[name] = "string" if kind.startswith(("string", "varchar", "char")) else kind
        if kinds[name] not in [*_INTEGERS, "string"]:
            advice = " If they are whole numbers, add --id-type integer."
            raise InputError(
                f"Ids must be integers or text, but the column '{name}' is {kind}."
                + (advice if kind.startswith(("double", "decimal")) else "")
            )
    if len(kinds) == 1:
        raise InputError(f"--src-col and --dst-col are both '{name}'.")
    if "string" not in kinds.values():
        return max(kinds.values(), key=_INTEGERS.index)
    if len(set(kinds.values())) > 1 and not settings.bipartite:
        described = " and ".join(f"'{name}' is {kind}" for name, kind in kinds.items())
        raise InputError(
            f"The column {described}, so they seem to be two kinds of vertex.\n"
            "Add --bipartite if they are; if not, cast them to one type."
        )
    return "string"


def weight_source(rows: DataFrame, settings: Settings) -> str:
    """SQL for a row's weight."""
    if settings.weight_expr:
        return settings.weight_expr
    if settings.weight_col:
        return quoted(require(rows, settings.weight_col, "--weight-col"))
    usual = find(rows, "weight")
    return quoted(usual) if usual else "1"


def validated_rows(
    rows: DataFrame, settings: Settings, blocked: pa.Table | None = None
) -> DataFrame:
    """src, dst, reason, weight and rows, the number of the table's rows that a line stands for.

    With --time-col there is also `time`, the latest of those rows', and perhaps the `earliest`.
    Dropped rows stay, with their reason, so that they can be counted without a second read.
    """
    pairs = _with_drop_reasons(_standard(rows, settings), settings, blocked).drop("cell")
    if not (settings.directed or settings.bipartite):
        swap = F.col("src") > F.col("dst")
        pairs = pairs.withColumns(
            {
                "src": F.when(swap, F.col("dst")).otherwise(F.col("src")),
                "dst": F.when(swap, F.col("src")).otherwise(F.col("dst")),
            }
        )
    # Rounded to float, so that their sum in double hardly depends on the order of the rows.
    pairs = pairs.withColumn("weight", F.col("weight").cast("float").cast("double"))
    if settings.min_degree > 1:
        pairs = _drop_low_degrees(pairs, settings)
    else:
        pairs = pairs.withColumn("rows", F.lit(1).cast("byte"))
    return pairs if settings.time_col else pairs.drop("time", "earliest")


def bad_weight_example(rows: DataFrame, settings: Settings, blocked: pa.Table | None) -> str:
    """A row with a bad weight, which is shown as it is written. This reads the table again."""
    checked = _with_drop_reasons(_standard(rows, settings), settings, blocked)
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
    pairs = validated_rows(rows, settings).where(F.col("reason") == int(DropReason.NONE))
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


def _standard(rows: DataFrame, settings: Settings) -> DataFrame:
    (first, second), source = standard_ends(rows, settings), weight_source(rows, settings)
    time = time_of(rows, settings) if settings.time_col else F.lit(None).cast("long")
    ends = selected(rows, settings).select(
        first.alias("src"), second.alias("dst"), F.expr(source).alias("weight"), time.alias("time")
    )
    weight_kind = dict(ends.dtypes)["weight"]
    if not weight_kind.startswith((*_INTEGERS, "float", "double", "decimal", "string", "boolean")):
        raise InputError(f"Weights must be numbers, but {source} is {weight_kind}.")
    number = F.expr("try_cast(weight as double)")
    if weight_kind == "string":
        number = F.when(F.col("weight") != "", F.coalesce(number, F.lit(float("nan"))))
    if settings.half_life:  # a bad weight must stay bad
        factor = F.when(number.between(0, HEAVIEST), decay(F.col("time"), settings)).otherwise(1)
        number *= factor
    return ends.select("src", "dst", "time", number.alias("weight"), F.col("weight").alias("cell"))


def _digest(name: str) -> Column:
    """The same hash of an id as `blocklist.of_ids` makes."""
    digits = F.sha2(F.concat(F.lit(blocklist.PREFIX), F.col(name).cast("string")), 256)
    return F.conv(F.substring(digits, 1, blocklist.HEX_DIGITS), 16, 10).cast("long")


def _with_drop_reasons(rows: DataFrame, settings: Settings, blocked: pa.Table | None) -> DataFrame:
    source, target, weight = F.col("src"), F.col("dst"), F.col("weight")
    excluded = F.lit(False)
    if blocked is not None and len(blocked):
        listed = spark_frame(rows.sparkSession, blocked, "digest long, side string")
        for side in ("src", "dst"):
            digests = listed.where(F.col("side") == side).select(
                F.col("digest").alias(f"no_{side}")
            )
            rows = rows.join(F.broadcast(digests), _digest(side) == F.col(f"no_{side}"), "left")
            excluded |= F.col(f"no_{side}").isNotNull()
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
            ((source == target) & F.lit(not settings.bipartite), DropReason.SELF_LOOP),
        ]
    ):
        reason = F.when(condition, int(outcome)).otherwise(reason)
    return rows.select(
        source.alias("src"),
        target.alias("dst"),
        "weight",
        "cell",
        "time",
        reason.cast("byte").alias("reason"),
    )


def _drop_low_degrees(pairs: DataFrame, settings: Settings) -> DataFrame:
    """Windows, where joins would read the table twice."""
    pairs = pairs.groupBy("src", "dst", "reason").agg(
        F.sum("weight").alias("weight"),
        F.count("*").alias("rows"),
        F.max("time").alias("time"),
        F.min("time").alias("earliest"),
    )
    outgoing, kept = F.col("outgoing"), F.col("reason") == 0
    ends = pairs.select("*", F.explode(F.array(F.lit(True), F.lit(False))).alias("outgoing"))
    own = F.when(outgoing, F.col("src")).otherwise(F.col("dst"))
    other = F.when(outgoing, F.col("dst")).otherwise(F.col("src"))
    vertex = Window.partitionBy(own, outgoing & F.lit(settings.bipartite), kept)
    ends = ends.withColumn("place", F.dense_rank().over(vertex.orderBy(other)))
    ends = ends.withColumn("degree", F.max("place").over(vertex))
    pairs = ends.groupBy("src", "dst", "reason", "weight", "rows", "time", "earliest").agg(
        F.min("degree").alias("degree")
    )
    low = kept & (F.col("degree") < settings.min_degree)
    return pairs.withColumn(
        "reason", F.when(low, int(DropReason.LOW_DEGREE)).otherwise(F.col("reason")).cast("byte")
    ).drop("degree")
