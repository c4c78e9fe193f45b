"""Reading the features once into chunks of arrays, without the blocked vertices."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from line_spark.array_files import Stored, store
from line_spark.errors import InputError
from line_spark.features.rows import FeatureRows
from line_spark.fs import Location
from line_spark.inputs.ids import WHOLE_FLOAT, parse_ids
from line_spark.inputs.sources import spark_frame
from line_spark.inputs.weights import HEAVIEST, LIGHTEST
from line_spark.preprocess.ids import keys_of, vertex_ids
from line_spark.preprocess.validate import digest_of
from line_spark.schema import Schema
from line_spark.spark.resources import scan_options
from line_spark.spark.tasks import TaskRunner, map_partitions
from line_spark.store import blocklist
from line_spark.store.tables import widened

MOST_WIDTH = 4096
_CHUNK_BYTES = 2**26
_SKETCH = 1024  # the smallest keys, which tell about how many distinct ones there are


@dataclass(frozen=True)
class VertexKinds:
    """The types of a graph's vertices, and of their ids."""

    schema: Schema
    id_type: str
    id_types: dict[str, str]  # by named type

    @property
    def integer_sides(self) -> list[int]:
        kinds = [self.id_types.get(name, self.id_type) for name in self.schema.types]
        return [side for side in self.schema.sides if kinds[side] != "string"]


@dataclass(frozen=True)
class Chunk:
    stored: Stored[FeatureRows]
    rows: int
    null_rows: int
    bytes: int
    widths: set[int]  # of its arrays
    smallest_keys: np.ndarray


def distinct_vertices(chunks: list[Chunk]) -> int:
    """An estimate, which is the same however the rows were split."""
    keys = np.unique(np.concatenate([chunk.smallest_keys for chunk in chunks]))
    return len(keys) if len(keys) < _SKETCH else _SKETCH * 2**64 // int(keys[_SKETCH - 1])


def without_blocked(rows: DataFrame, kinds: VertexKinds, blocked: pa.Table) -> DataFrame:
    """`rows` has `side`, as a number. Ids are first written as the graph writes them."""
    digits = F.regexp_replace(F.regexp_replace("id", r"^\s+|\s+$", ""), WHOLE_FLOAT, "$1")
    rows = rows.withColumn(
        "id", F.when(F.col("side").isin(kinds.integer_sides), digits).otherwise(F.col("id"))
    )
    if not len(blocked):
        return rows
    listed = blocklist.by_side(blocked, kinds.schema)
    frame = spark_frame(rows.sparkSession, listed, "digest long, side int")
    matches = (digest_of("id") == F.col("digest")) & (F.col("side") == F.col("blocked_side"))
    return rows.join(F.broadcast(frame.toDF("digest", "blocked_side")), matches, "left_anti")


def side_of_rows(schema: Schema) -> Column:
    """From `type`: its number, or -1 if the graph has no such type."""
    names = [name if side in schema.sides else None for side, name in enumerate(schema.types)]
    known = F.array(*(F.lit(name).cast("string") for name in names))
    return (F.coalesce(F.array_position(known, F.col("type")), F.lit(0)) - 1).cast("int")


def ingest(tasks: TaskRunner, rows: DataFrame, kinds: VertexKinds, table: str) -> list[Chunk]:
    if tasks.resources.local:  # more tasks would only add overhead
        rows = rows.coalesce(4 * tasks.resources.cores)
    write = functools.partial(_write_chunks, tasks.folder, kinds, table)
    with tasks.progress.job("read the features"):
        options = scan_options(tasks.spark, tasks.resources, tasks.threads)
        return map_partitions(rows, write, **options)


def _write_chunks(
    folder: Location, kinds: VertexKinds, table: str, batches: Iterator[pa.RecordBatch]
) -> Iterator[Chunk]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size >= _CHUNK_BYTES:
            yield _write_chunk(folder, kinds, table, pa.Table.from_batches(held))
            held, size = [], 0
    if any(map(len, held)):
        yield _write_chunk(folder, kinds, table, pa.Table.from_batches(held))


def _write_chunk(folder: Location, kinds: VertexKinds, table: str, given: pa.Table) -> Chunk:
    if len(strangers := given.filter(pc.field("side") < 0)):
        known = " or ".join(repr(kinds.schema.types[side]) for side in kinds.schema.sides)
        found = strangers["type"][0].as_py()
        raise InputError(f"A {kinds.schema.type_column} is {known}, but {table} has {found!r}.")
    rows, widths = given.drop_null(), set()
    null_rows = len(given) - len(rows)
    if "values" in rows.column_names:
        lengths = pc.list_value_length(rows["values"]).to_numpy()
        widths, indptr, hashes = set(np.unique(lengths).tolist()), np.cumsum([0, *lengths]), None
        values = pc.list_flatten(rows["values"]).to_numpy()  # a null becomes NaN
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            id_ = rows["id"][int(np.searchsorted(indptr, bad[0], "right")) - 1].as_py()
            raise InputError(f"In {table}, the array of {id_!r} has a null, a NaN or an infinity.")
    else:
        rows = _with_weight(rows, table)
        indptr, values = np.arange(len(rows) + 1), rows["weight"].to_numpy()
        hashes = (keys_of(widened(rows["feature"]), 0) >> np.uint64(33)).astype(np.int32)
    sides = rows["side"].to_numpy().astype(np.int8)
    vertices = vertex_ids(_parsed_ids(rows["id"], sides, kinds, table), sides)
    merged = FeatureRows.of(vertices, indptr, values, hashes).merged()
    stored, size = store(folder, "chunk", 0, merged), values.nbytes
    return Chunk(stored, len(given), null_rows, size, widths, merged.keys[:_SKETCH].copy())


def _with_weight(rows: pa.Table, table: str) -> pa.Table:
    weights = rows["weight"].to_numpy()
    if len(bad := np.flatnonzero(~((weights >= 0) & (weights <= HEAVIEST)))):
        raise InputError(
            f"In {table}, a weight of the id {rows['id'][int(bad[0])].as_py()!r} is not a number "
            f"from 0 to {HEAVIEST:g}. Write decimals with a point."
        )
    return rows.filter(weights >= LIGHTEST).filter(pc.field("feature") != "")


def _parsed_ids(
    ids: pa.ChunkedArray, sides: np.ndarray, kinds: VertexKinds, table: str
) -> pa.ChunkedArray:
    if kinds.id_type == "string":  # some types may still have integers
        parse_ids(ids.filter(np.isin(sides, kinds.integer_sides)), "bigint", table)
    return parse_ids(ids, kinds.id_type, table)
