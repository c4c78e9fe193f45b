"""Finding which type of vertex the features are of, when their table does not say."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from line_spark.errors import InputError
from line_spark.features.ingest import (
    Chunk,
    VertexKinds,
    distinct_vertices,
    ingest,
    without_blocked,
)
from line_spark.inputs.features import FeatureTable
from line_spark.kernels.hashing import hash_buckets
from line_spark.kernels.sparse import group_by
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.ids import keys_of
from line_spark.records import add_up
from line_spark.schema import Schema
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner

_BUCKET_IDS = 2_000_000


@dataclass(frozen=True)
class _Matches:
    by_side: np.ndarray
    ambiguous: int  # ids that several types have
    unknown: int


def sides_described(
    tasks: TaskRunner, table: FeatureTable, graph: Graph, kinds: VertexKinds, blocked: pa.Table
) -> list[int]:
    """The types that have the table's ids. There are several only if each id is of exactly one."""
    schema, sides = kinds.schema, F.explode(F.array(*map(F.lit, kinds.schema.sides)))
    tried = without_blocked(
        table.rows.select("id").distinct().withColumn("side", sides), kinds, blocked
    )
    # An id that is blocked on any side has no say. The others are read as text, with one feature.
    ids = tried.groupBy("id").count().where(F.col("count") >= len(schema.sides))
    rows = ids.select(
        "id", F.lit(0).alias("side"), F.lit("-").alias("feature"), F.lit(1.0).alias("weight")
    )
    as_text = VertexKinds(schema, "string", {})
    if not (chunks := ingest(tasks, rows, as_text, table.name)):
        return schema.sides[:1]
    count = 1 + max(distinct_vertices(chunks), graph.partitioning.vertices) // _BUCKET_IDS
    listed = Shuffle(len(chunks), _send_listed, chunks, count)
    known = Shuffle(graph.partitions, _send_known, graph, count)
    found = add_up(tasks.map("find the features' type", count, _match, schema, listed, known))
    matched = np.flatnonzero(found.by_side).tolist()
    if len(matched) > 1 and (found.ambiguous or found.unknown):
        counts = " and ".join(f"{found.by_side[side]:,} '{schema.types[side]}'" for side in matched)
        raise InputError(
            f"The ids in {table.name} match {counts} vertices, so it is not clear which they mean.\n"
            f"Add a column '{schema.type_column}' that says so."
        )
    return matched or schema.sides[:1]


def _send_listed(chunk: int, chunks: list[Chunk], buckets: int) -> Iterator[Message]:
    keys = chunks[chunk].stored.read().keys
    for bucket, own in group_by(hash_buckets(keys, buckets)):
        yield Message(bucket, keys[own])


def _send_known(partition: int, graph: Graph, buckets: int) -> Iterator[Message]:
    vertices = graph.vertices(partition)
    keys = keys_of(vertices.ids.cast(pa.large_string()), 0)
    for side, members in group_by(vertices.sides):
        for bucket, own in group_by(hash_buckets(keys[members], buckets)):
            yield Message(bucket, keys[members[own]], key=side)


def _match(_: int, schema: Schema, listed: Inbox, known: Inbox) -> _Matches:
    nothing = np.zeros(0, np.uint64)
    keys = np.unique(np.concatenate([nothing, *listed.records()]))
    by_side, types = np.zeros(len(schema.types), int), np.zeros(len(keys), int)
    for side in schema.sides:
        has = np.isin(keys, np.concatenate([nothing, *known.records(side)]))
        by_side[side] = has.sum()
        types += has
    return _Matches(by_side, int((types > 1).sum()), int((types == 0).sum()))
