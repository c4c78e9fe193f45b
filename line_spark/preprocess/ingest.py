"""Reading the table once into chunks of arrays."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.array_files import Stored, writing
from line_spark.config import Settings
from line_spark.fs import Location
from line_spark.inputs.columns import reading
from line_spark.inputs.relations import Edges
from line_spark.kernels.sparse import group_by, pair_keys, sum_repeats_within
from line_spark.preprocess.bad_rows import RowCounts, refuse_bad_rows
from line_spark.preprocess.freshness import RowTimes
from line_spark.preprocess.ids import VertexIds, vertex_ids
from line_spark.preprocess.validate import (
    DropReason,
    validated_rows,
)
from line_spark.records import concat, fields_of
from line_spark.schema import Schema
from line_spark.spark.resources import scan_options
from line_spark.spark.tasks import TaskRunner, map_partitions
from line_spark.store.tables import widened

_CHUNK_ROWS = 4_000_000


@dataclass(frozen=True)
class ChunkVertices(VertexIds):
    has_edge: np.ndarray  # false for a vertex whose rows here were all dropped


@dataclass(frozen=True)
class ChunkPairs:
    """Distinct pairs, whose ends are positions among the chunk's own vertices."""

    pairs: np.ndarray
    weights: np.ndarray
    keys: np.ndarray  # of those vertices
    relations: np.ndarray  # a pair may be in several


@dataclass(frozen=True)
class Chunk:
    vertices: Stored[ChunkVertices]
    pairs: Stored[ChunkPairs]
    vertex_count: int
    pair_count: int
    counts: dict[int, RowCounts]  # by relation
    times: RowTimes | None


@dataclass(frozen=True)
class Ingested:
    chunks: list[Chunk]

    def counts(self, relation: int | None = None) -> RowCounts:
        """Of one relation, or of all."""
        found = (each for chunk in self.chunks for each in chunk.counts.items())
        return RowCounts.joined([each for number, each in found if relation in (None, number)])

    @property
    def times(self) -> RowTimes | None:
        """Of the rows that were not dropped."""
        found = [chunk.times for chunk in self.chunks if chunk.times]
        return RowTimes.joined(found) if found else None


def ingest(
    tasks: TaskRunner, edges: Edges, settings: Settings, blocked: pa.Table | None = None
) -> Ingested:
    """Later stages read the chunks, so a table that changes or is random cannot confuse them."""
    tables = " or ".join(dict.fromkeys(each.settings.edges or "the edges" for each in edges.tables))
    with reading(tables), tasks.progress.job("read and validate the rows"):
        rows = validated_rows(edges, settings, blocked)
        if tasks.resources.local:  # more tasks would only add overhead
            rows = rows.coalesce(4 * tasks.resources.cores)
        write = functools.partial(_write_chunks, tasks.folder, edges.schema)
        options = scan_options(tasks.spark, tasks.resources, tasks.threads)
        ingested = Ingested(map_partitions(rows, write, **options))
        for relation in range(len(edges.schema.relations)):
            refuse_bad_rows(edges, relation, ingested.counts(relation), blocked)
    return ingested


def _write_chunks(
    folder: Location, schema: Schema, batches: Iterator[pa.RecordBatch]
) -> Iterator[Chunk]:
    held, count = [], 0
    for batch in batches:
        held.append(batch)
        count += len(batch)
        if count >= _CHUNK_ROWS:
            yield _write_chunk(folder, schema, pa.Table.from_batches(held))
            held, count = [], 0
    if count:
        yield _write_chunk(folder, schema, pa.Table.from_batches(held))


def _write_chunk(folder: Location, schema: Schema, rows: pa.Table) -> Chunk:
    kept, relations = rows["reason"].to_numpy() == DropReason.NONE, np.zeros(len(rows), np.uint8)
    by_relation = {0: rows}
    if "relation" in rows.column_names:
        relations = rows["relation"].to_numpy().astype(np.uint8)
        by_relation = {relation: rows.take(own) for relation, own in group_by(relations)}
    vertices, ends = _own_vertices(rows, relations, schema)
    sources, targets = ends[0][kept], ends[1][kept]
    has_edge = np.zeros(len(vertices), bool)
    has_edge[sources] = has_edge[targets] = True
    relations, pairs, weights = sum_repeats_within(
        relations[kept], pair_keys(sources, targets), rows["weight"].to_numpy()[kept]
    )
    with writing(folder, "chunk", 0) as writer:
        return Chunk(
            vertices=writer.add_record(ChunkVertices(**fields_of(vertices), has_edge=has_edge)),
            pairs=writer.add_record(ChunkPairs(pairs, weights, vertices.keys, relations)),
            vertex_count=len(vertices),
            pair_count=len(pairs),
            counts={relation: RowCounts.of(own) for relation, own in by_relation.items()},
            times=_times_of(rows.filter(kept)) if "time" in rows.column_names else None,
        )


def _times_of(rows: pa.Table) -> RowTimes | None:
    rows = rows.filter(pc.is_valid(rows["time"]))  # some relations may have no times
    earliest = "earliest" if "earliest" in rows.column_names else "time"
    return RowTimes.of(rows[earliest].to_numpy(), rows["time"].to_numpy()) if len(rows) else None


def _own_vertices(
    rows: pa.Table, relations: np.ndarray, schema: Schema
) -> tuple[VertexIds, np.ndarray]:
    """The distinct vertices of some rows, and the position among them of each (end, row)."""
    ends = pa.concat_arrays([widened(rows["src"]), widened(rows["dst"])])
    of_ends = np.array([(each.source, each.target) for each in schema.relations], np.int8)
    sides = np.concatenate([each.take(relations) for each in of_ends.T])
    by_side, positions, earlier = [], np.empty(len(ends), np.int32), 0
    for side in schema.sides:
        is_own = sides == side
        encoded = (ends if is_own.all() else ends.filter(is_own)).dictionary_encode()
        by_side.append(vertex_ids(encoded.dictionary, side))
        positions[is_own] = encoded.indices.fill_null(0).to_numpy() + np.int32(earlier)
        earlier += len(encoded.dictionary)
    return concat(by_side), positions.reshape(2, -1)
