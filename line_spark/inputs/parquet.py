"""A table of Parquet files, whose schemas may differ."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import or_
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import IntegralType, NumericType, StructField, StructType

from line_spark.errors import InputError
from line_spark.fs import Location, parallel_map
from line_spark.inputs.columns import column, find, is_users_fault, missing_column_error, resolved
from line_spark.inputs.files import REQUESTS_AT_ONCE, Files, literal, union
from line_spark.log import log


def read_parquet(files: Files, ids: Sequence[str]) -> DataFrame:
    """The columns of all files. Those named in `ids` must be of one kind throughout."""

    def merging() -> DataFrameReader:
        return files.spark.read.format("parquet").option("mergeSchema", True)

    try:
        return resolved(files.load(merging, files.names))
    except Exception as error:
        if not is_users_fault(error):
            raise
    return _read_by_schema(files, ids)


def require_in_every_file(files: Files, rows: DataFrame, columns: Sequence[str]) -> None:
    """Refuse a file that lacks one of these columns, which Spark would fill with nulls."""
    present = [name for given in columns if (name := find(rows, given))]
    if len(files.names) == 1 or not present:
        return
    # Parquet's statistics usually answer this without a scan.
    if not rows.where(reduce(or_, (column(name).isNull() for name in present))).count():
        return
    counts = (
        rows.select(F.input_file_name().alias("_file"), *map(column, present))
        .groupBy("_file")
        .agg(F.array(*(F.count(column(name)) for name in present)).alias("values"))
        .where(F.array_contains("values", 0))
    )
    for file in sorted(unquote(row["_file"]) for row in counts.collect()):
        found = [name.lower() for name in _schema_of(files.spark, file).names]
        for name in present:
            if name.lower() not in found and f"/{name}=" not in file:
                raise missing_column_error(file, name)


def _read_by_schema(files: Files, ids: Sequence[str]) -> DataFrame:
    """Slower, but it copes with types that differ and with types that Spark lacks."""

    def schema_if_sound(file: str) -> StructType | None:
        try:
            return _schema_of(files.spark, file)
        except Exception as error:
            if not is_users_fault(error):
                raise
            return None

    schemas = parallel_map(schema_if_sound, files.names, REQUESTS_AT_ONCE)
    # A damaged file fails when it is read, so only if --where selects it.
    usual = next(filter(None, schemas), None) or _schema_of(files.spark, files.names[0])
    groups = defaultdict(list)
    for file, schema in zip(files.names, schemas, strict=True):
        groups[schema or usual].append(file)
    as_text = _clashing_columns({group[0]: schema for schema, group in groups.items()}, ids)

    def load(schema: StructType) -> DataFrame:
        frame = files.load(
            lambda: files.spark.read.format("parquet").schema(schema), groups[schema]
        )
        for name in frame.columns:
            if name.lower() in as_text:
                frame = frame.withColumn(name, column(name).cast("string"))
        return frame

    return union([load(schema) for schema in groups])


def _clashing_columns(schemas: dict[str, StructType], ids: Sequence[str]) -> set[str]:
    """The columns whose types Spark cannot widen to one."""
    seen: dict[str, tuple[str, StructField]] = {}
    clashing = set()
    for file, schema in schemas.items():
        for field in schema:
            name = field.name.lower()
            other_file, other = seen.setdefault(name, (file, field))
            is_id, types = name in map(str.lower, ids), {field.dataType, other.dataType}
            widens = IntegralType if is_id else NumericType
            if len(types) == 1 or all(isinstance(kind, widens) for kind in types):
                continue
            if is_id:
                raise InputError(
                    f"The column '{field.name}' is {other.dataType.simpleString()} in {other_file}, "
                    f"but {field.dataType.simpleString()} in {file}. Write them with one type."
                )
            clashing.add(name)
    return clashing


def _schema_of(spark: SparkSession, file: str) -> StructType:
    try:
        return spark.read.parquet(literal(file)).schema
    except Exception as error:
        if "Illegal Parquet type" not in str(error):
            raise
    # Spark gives no schema at all for a file with a nanosecond column, but can read the others.
    with Location.of(file.removeprefix("file://")).reader() as stream:
        stored = pq.ParquetFile(stream).schema_arrow
    fields = []
    for field in stored:
        if not (pa.types.is_temporal(field.type) and "[ns" in str(field.type)):
            with contextlib.suppress(TypeError):
                fields.append(StructField(field.name, from_arrow_type(field.type)))
    schema = StructType(fields)
    left_out = ", ".join(name for name in stored.names if name not in schema.names)
    log.info(f"Spark cannot read the type of {left_out} in {file}.")
    return schema
