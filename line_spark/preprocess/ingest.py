"""Reading the table once into chunks of arrays, and refusing it if too many rows are bad."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from line_spark.array_files import Stored, writing
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.columns import reading
from line_spark.kernels.sparse import pair_keys, sum_repeats
from line_spark.preprocess.freshness import RowTimes
from line_spark.preprocess.ids import VertexIds, vertex_ids, widened
from line_spark.preprocess.validate import (
    HEAVIEST,
    DropReason,
    bad_weight_example,
    id_type,
    validated_rows,
    weight_source,
)
from line_spark.records import concat, fields_of
from line_spark.spark.resources import scan_options
from line_spark.spark.tasks import TaskRunner, map_partitions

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


@dataclass(frozen=True)
class Chunk:
    vertices: Stored[ChunkVertices]
    pairs: Stored[ChunkPairs]
    vertex_count: int
    pair_count: int
    rows: Counter[DropReason]
    examples: dict[DropReason, str]
    times: RowTimes | None


@dataclass(frozen=True)
class Ingested:
    chunks: list[Chunk]
    id_type: str

    @property
    def rows(self) -> Counter[DropReason]:
        return sum((chunk.rows for chunk in self.chunks), Counter())

    @property
    def times(self) -> RowTimes | None:
        """Of the rows that were not dropped."""
        found = [chunk.times for chunk in self.chunks if chunk.times]
        return RowTimes.joined(found) if found else None

    @property
    def dropped(self) -> dict[str, int]:
        rows, not_dropped = self.rows, (DropReason.NONE, DropReason.BAD_WEIGHT)
        return {why.name.lower(): rows[why] for why in DropReason if why not in not_dropped}

    @property
    def reasons(self) -> str:
        return ", ".join(f"{count:,} {why}" for why, count in self.dropped.items() if count)


def ingest(
    tasks: TaskRunner, table: DataFrame, settings: Settings, blocked: pa.Table | None = None
) -> Ingested:
    """Later stages read the chunks, so a table that changes or is random cannot confuse them."""
    with reading(settings.edges or "the edges"), tasks.progress.job("read and validate the rows"):
        rows = validated_rows(table, settings, blocked)
        if tasks.resources.local:  # more tasks would only add overhead
            rows = rows.coalesce(4 * tasks.resources.cores)
        write = functools.partial(_write_chunks, tasks.folder, settings.bipartite)
        options = scan_options(tasks.spark, tasks.resources, tasks.threads)
        ingested = Ingested(map_partitions(rows, write, **options), id_type(table, settings))
        _refuse_bad_rows(ingested, settings, table, blocked)
    return ingested


def _write_chunks(
    folder: Location, bipartite: bool, batches: Iterator[pa.RecordBatch]
) -> Iterator[Chunk]:
    held, count = [], 0
    for batch in batches:
        held.append(batch)
        count += len(batch)
        if count >= _CHUNK_ROWS:
            yield _write_chunk(folder, bipartite, pa.Table.from_batches(held))
            held, count = [], 0
    if count:
        yield _write_chunk(folder, bipartite, pa.Table.from_batches(held))


def _write_chunk(folder: Location, bipartite: bool, rows: pa.Table) -> Chunk:
    reasons = rows["reason"].to_numpy()
    kept = reasons == DropReason.NONE
    vertices, ends = _own_vertices(rows, bipartite)
    sources, targets = ends[0][kept], ends[1][kept]
    has_edge = np.zeros(len(vertices), bool)
    has_edge[sources] = has_edge[targets] = True
    pairs, weights = sum_repeats(pair_keys(sources, targets), rows["weight"].to_numpy()[kept])
    counts = np.bincount(reasons, rows["rows"].to_numpy(), len(DropReason))
    with writing(folder, "chunk", 0) as writer:
        return Chunk(
            vertices=writer.add_record(ChunkVertices(**fields_of(vertices), has_edge=has_edge)),
            pairs=writer.add_record(ChunkPairs(pairs, weights, vertices.keys)),
            vertex_count=len(vertices),
            pair_count=len(pairs),
            rows=Counter({why: int(counts[why]) for why in DropReason}),
            examples={
                why: _example(rows, reasons == why) for why in DropReason if why and counts[why]
            },
            times=_times_of(rows.filter(kept))
            if "time" in rows.column_names and kept.any()
            else None,
        )


def _times_of(rows: pa.Table) -> RowTimes:
    earliest = "earliest" if "earliest" in rows.column_names else "time"
    return RowTimes.of(rows[earliest].to_numpy(), rows["time"].to_numpy())


def _own_vertices(rows: pa.Table, bipartite: bool) -> tuple[VertexIds, np.ndarray]:
    """The distinct vertices of some rows, and the position among them of each (end, row)."""
    ends = [widened(rows["src"]), widened(rows["dst"])]
    by_side, positions, earlier = [], [], 0
    for side, ids in enumerate(ends if bipartite else [pa.concat_arrays(ends)]):
        encoded = ids.dictionary_encode()
        by_side.append(vertex_ids(encoded.dictionary, side))
        positions.append(encoded.indices.fill_null(0).to_numpy() + np.int32(earlier))
        earlier += len(encoded.dictionary)
    return concat(by_side), np.concatenate(positions).reshape(2, -1)


def _example(rows: pa.Table, chosen: np.ndarray) -> str:
    row = rows.slice(int(chosen.argmax()), 1)
    weight = pc.divide(row["weight"], row["rows"])[0].as_py()
    ends = f"{row['src'][0].as_py()!r} -> {row['dst'][0].as_py()!r}"
    return ends if weight is None else f"{ends} with weight {weight:g}"


def _refuse_bad_rows(
    ingested: Ingested, settings: Settings, table: DataFrame, blocked: pa.Table | None
) -> None:
    weight = weight_source(table, settings).strip("`")
    rows, total = ingested.rows, ingested.rows.total()
    examples = {why: text for chunk in ingested.chunks for why, text in chunk.examples.items()}
    if bad := rows[DropReason.BAD_WEIGHT]:
        raise InputError(
            f"'{weight}' is negative, NaN, infinite, above {HEAVIEST:g} or not a number in {bad:,} "
            f"of {total:,} rows, such as {bad_weight_example(table, settings, blocked)}.\n"
            "Mend the rows, leave them out with --where, or weigh them with --weight-expr."
        )
    names = {
        DropReason.NULL_SOURCE: settings.src_col,
        DropReason.NULL_TARGET: settings.dst_col,
        DropReason.NULL_WEIGHT: weight,
    }
    nulls = {why: rows[why] for why in names if rows[why]}
    if sum(nulls.values()) > settings.max_null_share * total:
        found = "; ".join(
            f"'{names[why]}' in {count:,}, such as {examples[why]}" for why, count in nulls.items()
        )
        raise InputError(
            f"{sum(nulls.values()) / total:.1%} of {total:,} rows have a null or empty value: {found}.\n"
            "That is often a broken join upstream. To drop such rows, raise --max-null-share."
        )
    if not total:
        cuts = ["after --where"] if settings.where else []
        if settings.time_col:
            cuts.append(f"{f'in the {settings.window} ' if settings.window else ''}before --as-of")
        raise InputError(f"The edge table is empty {', '.join(cuts)}".strip() + ".")
    if not rows[DropReason.NONE]:
        raise InputError(f"The edge table is empty once rows are dropped: {ingested.reasons}.")
