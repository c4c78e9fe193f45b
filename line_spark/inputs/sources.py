"""Opening users' tables: Parquet, text, any Spark format, or the catalog."""

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from line_spark.errors import InputError
from line_spark.inputs.columns import column, find, reading
from line_spark.inputs.text import NOT_UTF8, lines_of, read_delimited
from line_spark.settings import Settings

TABLE = "table:"


def read_edges(spark: SparkSession, settings: Settings) -> DataFrame:
    if not settings.edges:
        raise InputError("--edges is required.")
    with reading(settings.edges):
        frame, is_text = _open(spark, settings.edges, settings.format)
        return read_delimited(frame, settings) if is_text else frame


def read_table(spark: SparkSession, path: str) -> DataFrame:
    """A side table, such as labels, with a header if it is text."""
    with reading(path):
        frame, is_text = _open(spark, path, None)
        return read_delimited(frame, Settings(header="yes")) if is_text else frame


def read_ids(spark: SparkSession, path: str) -> DataFrame:
    """A list of vertices as `id`, in text, and `side`, which is null for an id on either side."""
    with reading(path):
        frame, is_text = _open(spark, path, None)
        if is_text:
            lines = lines_of(frame).select(F.trim("line").alias("id")).where(F.col("id") != "")
            if lines.where(F.col("id").rlike(NOT_UTF8)).first():
                raise InputError(
                    f"{path} is not UTF-8, so its ids would not match. Save it as UTF-8."
                )
            first = lines.first()
            if first and any(mark in first.id for mark in ",;\t"):
                frame = read_table(spark, path)
            else:
                is_header = first and first.id.strip('"').lower() == "id"
                lines = lines.where(F.col("id") != first.id) if first and is_header else lines
                frame = lines.select(F.regexp_replace("id", '^"(.*)"$', "$1").alias("id"))
        name = frame.columns[0] if len(frame.columns) == 1 else find(frame, "id")
        if name is None:
            raise InputError(
                f"{path} needs a column 'id'. Its columns are: {', '.join(frame.columns)}."
            )
        if dict(frame.dtypes)[name] in ("float", "double"):
            raise InputError(
                f"The ids in {path} are floating-point: cast them to integers or text."
            )
        side = find(frame, "side")
        return frame.select(
            column(name).cast("string").alias("id"),
            (column(side) if side else F.lit(None)).cast("string").alias("side"),
        )


def _open(spark: SparkSession, path: str, kind: str | None) -> tuple[DataFrame, bool]:
    if path.startswith(TABLE):
        return spark.table(path.removeprefix(TABLE)), False
    kind = kind or _format_of(spark, path)
    return spark.read.format(kind).load(path), kind == "text"


def _format_of(spark: SparkSession, path: str) -> str:
    if path.endswith(".parquet"):
        return "parquet"
    text = spark.read.text(path)
    files = text.inputFiles()
    if not files:
        raise InputError(f"{path} is empty: it holds no data.")
    if all(name.endswith(".parquet") for name in files):
        # Read as Parquet, a Delta table would give back its deleted rows too.
        return "delta" if _has_delta_log(spark, path) else "parquet"
    first = text.select(F.hex(F.substring(F.col("value").cast("binary"), 1, 4))).first()
    return "parquet" if first and first[0] == b"PAR1".hex().upper() else "text"


def _has_delta_log(spark: SparkSession, path: str) -> bool:
    try:
        with reading(path):
            return bool(spark.read.text(f"{path}/_delta_log/*.json").inputFiles())
    except InputError:
        return False
