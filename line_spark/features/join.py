"""Joining the features to a graph's vertices, in buckets of keys.

A graph's vertices are numbered in the order of their keys, so a bucket covers a run of numbers.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from line_spark import thresholds
from line_spark.array_files import Stored, StoredArray, writing
from line_spark.errors import InputError
from line_spark.features.ingest import (
    MOST_WIDTH,
    Chunk,
    VertexKinds,
    distinct_vertices,
    ingest,
    side_of_rows,
    without_blocked,
)
from line_spark.features.rows import FeatureRows
from line_spark.fs import Location
from line_spark.inputs.columns import reading
from line_spark.inputs.features import FeatureTable
from line_spark.inputs.ids import INTEGER
from line_spark.kernels.sparse import group_by, index_in
from line_spark.log import log
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ids import PREFIX_BITS, VertexIds, distinct, hash_prefix
from line_spark.records import concat, take
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner
from line_spark.store.figures import FeatureFigures
from line_spark.store.manifest import Snapshot

_BUCKET_BYTES = 2**25  # of values; a task takes about twenty times that
_MOST_BUCKETS = 2**PREFIX_BITS


@dataclass(frozen=True)
class Bucket:
    connected: Stored[FeatureRows]  # the vertices that the graph has
    numbers: StoredArray  # theirs in the graph
    span: range  # from the first of those to the last
    edgeless: Stored[FeatureRows]
    connected_counts: np.ndarray  # by side
    edgeless_counts: np.ndarray
    values: int
    checksum: int
    largest_id: int  # in magnitude, or 0 for text


@dataclass(frozen=True)
class Features:
    buckets: list[Bucket]
    width: int  # of the arrays, or 0 if there are none
    connected: np.ndarray  # vertices, by side
    edgeless: np.ndarray

    @property
    def sides(self) -> list[int]:
        return np.flatnonzero(self.connected + self.edgeless).tolist()

    @property
    def vertices(self) -> int:
        return int((self.connected + self.edgeless).sum())

    @property
    def values(self) -> int:
        return sum(bucket.values for bucket in self.buckets)

    @property
    def edgeless_rows(self) -> list[Stored[FeatureRows]]:
        return [bucket.edgeless for bucket in self.buckets if bucket.edgeless_counts.any()]

    def within(self, span: np.ndarray) -> Iterator[tuple[np.ndarray, FeatureRows]]:
        """Those of a run of vertices that have features, some at a time, with their places in it."""
        for bucket in self.buckets:
            if bucket.span and bucket.span[0] <= span[-1] and span[0] <= bucket.span[-1]:
                places = bucket.numbers.read() - span[0]
                if len(own := np.flatnonzero((places >= 0) & (places < len(span)))):
                    yield places[own], take(bucket.connected.read(), own)


@dataclass(frozen=True)
class Joined:
    """A training run's features, and what its manifest says of their table."""

    features: Features
    snapshot: Snapshot | None
    figures: FeatureFigures


@dataclass(frozen=True)
class Reading:
    """How a table's rows become vertices."""

    kinds: VertexKinds
    sides: list[int] | None  # None if the rows say. Of several, an id is of the one that has it.
    blocked: pa.Table
    max_null_share: float


def join_features(
    tasks: TaskRunner, table: FeatureTable, graph: Graph | None, how: Reading
) -> Features:
    schema, rows, temporary = how.kinds.schema, table.rows, tasks.within("rows")
    if how.sides:
        rows = rows.drop("type").withColumn("side", F.explode(F.array(*map(F.lit, how.sides))))
    else:
        rows = rows.withColumn("side", side_of_rows(schema))
    with reading(table.name):
        rows = without_blocked(rows, how.kinds, how.blocked)
        if len(how.sides or []) > 1:  # an id that is text is not of a type that has integers
            is_text = ~F.col("side").isin(how.kinds.integer_sides)
            rows = rows.where(is_text | F.col("id").isNull() | F.col("id").rlike(INTEGER))
        chunks = ingest(temporary, rows, how.kinds, table.name)
    _require_few_nulls(chunks, table, how.max_null_share)
    width, count = _width(chunks, table), _bucket_count(chunks, graph, table)
    buckets = []
    if chunks:
        sent = Shuffle(len(chunks), _send_rows, [chunk.stored for chunk in chunks], count)
        known = Shuffle(graph.partitions, _send_vertices, graph, count) if graph else None
        keeps_edgeless = len(how.sides or []) <= 1
        arguments = tasks.folder, sent, known, len(schema.types), keeps_edgeless
        buckets = [*filter(None, tasks.map("join the features", count, _join, *arguments))]
    temporary.folder.delete()
    nothing = np.zeros(len(schema.types), int)
    return Features(
        buckets,
        width,
        sum((bucket.connected_counts for bucket in buckets), nothing),
        sum((bucket.edgeless_counts for bucket in buckets), nothing),
    )


def _require_few_nulls(chunks: list[Chunk], table: FeatureTable, most: float) -> None:
    rows, nulls = sum(chunk.rows for chunk in chunks), sum(chunk.null_rows for chunk in chunks)
    if nulls > most * rows:
        raise InputError(
            f"{nulls:,} of the {rows:,} rows of {table.name} have a null.\n"
            "Mend them, or raise --max-null-share to leave them out."
        )
    if nulls:
        log.info(f"{table.name}: left out {nulls:,} rows that have a null.")


def _width(chunks: list[Chunk], table: FeatureTable) -> int:
    widths = sorted({width for chunk in chunks for width in chunk.widths})
    if len(widths) > 1:
        raise InputError(
            f"The arrays in {table.name} must have one length, but have from {widths[0]:,} to "
            f"{widths[-1]:,} numbers."
        )
    if widths and not 1 <= widths[0] <= MOST_WIDTH:
        raise InputError(
            f"The arrays in {table.name} have {widths[0]:,} numbers, and must have from 1 to "
            f"{MOST_WIDTH:,}."
        )
    return max(widths, default=0)


def _bucket_count(chunks: list[Chunk], graph: Graph | None, table: FeatureTable) -> int:
    """A bucket's vertices without edges become one file, so it has no more than a partition."""
    count = max(
        1 + (distinct_vertices(chunks) if chunks else 0) // thresholds.PARTITION_VERTICES,
        1 + sum(chunk.bytes for chunk in chunks) // _BUCKET_BYTES,
        graph.partitions if graph else 1,
    )
    if count > _MOST_BUCKETS:
        most = _MOST_BUCKETS * _BUCKET_BYTES // 2**40
        raise InputError(f"{table.name} has over {most} TB of numbers, the limit for features.")
    return count


def _by_bucket(keys: np.ndarray, buckets: int) -> Iterator[tuple[int, np.ndarray]]:
    return group_by(hash_prefix(keys) * buckets >> PREFIX_BITS)


def _send_rows(chunk: int, stored: list[Stored[FeatureRows]], buckets: int) -> Iterator[Message]:
    rows = stored[chunk].read()
    for bucket, own in _by_bucket(rows.keys, buckets):
        yield Message(bucket, take(rows, own))


@dataclass(frozen=True)
class _Numbered(VertexIds):
    numbers: np.ndarray


def _send_vertices(partition: int, graph: Graph, buckets: int) -> Iterator[Message]:
    vertices, span = graph.vertices(partition), graph.partitioning.span(partition)
    numbered = _Numbered(vertices.ids, vertices.sides, vertices.keys, span)
    for bucket, own in _by_bucket(vertices.keys, buckets):
        yield Message(bucket, take(numbered, own))


def _join(
    bucket: int, folder: Location, sent: Inbox, known: Inbox | None, types: int, keep_edgeless: bool
) -> Bucket | None:
    if not (pieces := sent.records()):
        return None
    rows = concat(pieces).merged()
    numbers = np.full(len(rows), -1, np.int32)
    if known and (vertices := known.records()):
        numbers = _numbers_among(concat(vertices), rows.vertices)
    connected = take(rows, np.flatnonzero(numbers >= 0))
    edgeless = take(rows, np.flatnonzero((numbers < 0) & keep_edgeless))
    numbers = numbers[numbers >= 0]
    ids = rows.ids.to_numpy() if pa.types.is_integer(rows.ids.type) else np.zeros(1, int)
    with writing(folder, "features", bucket) as writer:
        return Bucket(
            connected=writer.add_record(connected),
            numbers=writer.add(numbers),
            span=range(numbers[0], numbers[-1] + 1) if len(numbers) else range(0),
            edgeless=writer.add_record(edgeless),
            connected_counts=np.bincount(connected.sides, minlength=types),
            edgeless_counts=np.bincount(edgeless.sides, minlength=types),
            values=int(connected.indptr[-1] + edgeless.indptr[-1]),
            checksum=connected.checksum + edgeless.checksum,
            largest_id=max(int(ids.max()), -1 - int(ids.min())),
        )


def _numbers_among(known: _Numbered, vertices: VertexIds) -> np.ndarray:
    """Each vertex's number, or -1."""
    theirs = VertexIds(known.ids.cast(vertices.ids.type), known.sides, known.keys)
    _, positions = distinct(concat([theirs, vertices]))
    found = index_in(positions[len(known) :], positions[: len(known)])
    return np.where(found >= 0, known.numbers[found], np.int32(-1))
