"""Writing the table's rows to the work folder, once, and judging what was dropped."""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.columns import reading
from line_spark.kernels.sparse import pair_keys, sum_repeats
from line_spark.preprocess.ids import keys_of, widened
from line_spark.preprocess.validate import (
    HEAVIEST,
    Fate,
    bad_weight_example,
    id_type,
    judged_rows,
    weight_source,
)
from line_spark.spark.packs import join, write_pack
from line_spark.spark.tasks import Crew, map_partitions

_CHUNK_ROWS = 4_000_000


@dataclass(frozen=True)
class Chunk:
    """Some distinct pairs, as places in the chunk's own list of vertices."""

    pack: Location
    vertices: int
    pairs: int
    rows: Counter[Fate]
    examples: dict[Fate, str]


@dataclass(frozen=True)
class Stash:
    chunks: list[Chunk]
    id_type: str

    @property
    def rows(self) -> Counter[Fate]:
        return sum((chunk.rows for chunk in self.chunks), Counter())

    @property
    def dropped(self) -> dict[str, int]:
        return {
            fate.name.lower(): self.rows[fate]
            for fate in Fate
            if fate not in (Fate.KEPT, Fate.BAD_WEIGHT)
        }

    @property
    def reasons(self) -> str:
        return ", ".join(f"{count:,} {why}" for why, count in self.dropped.items() if count)


def stash_rows(
    crew: Crew, rows: DataFrame, settings: Settings, blocked: pa.Table | None = None
) -> Stash:
    with reading(settings.edges or "the edges"):
        task = functools.partial(_stash_partition, crew.folder, settings.bipartite)
        judged = judged_rows(rows, settings, blocked).coalesce(4 * crew.most_tasks)
        stash = Stash(map_partitions(judged, task), id_type(rows, settings))
    _refuse_bad_rows(stash, settings, rows, blocked)
    return stash


def _stash_partition(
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
    fates = rows["fate"].to_numpy()
    kept = fates == Fate.KEPT
    ends = [widened(rows["src"]), widened(rows["dst"])]
    lists, places, offset = [], [], 0
    for side, ids in enumerate(ends if bipartite else [pa.concat_arrays(ends)]):
        coded = ids.dictionary_encode()
        sides = np.full(len(coded.dictionary), side, np.int8)
        lists.append(
            {"id": coded.dictionary, "side": sides, "key": keys_of(coded.dictionary, side)}
        )
        places.append(coded.indices.fill_null(0).to_numpy() + np.int32(offset))
        offset += len(sides)
    sources, targets = (end[kept] for end in np.concatenate(places).reshape(2, -1))
    linked = np.zeros(offset, bool)
    linked[sources] = linked[targets] = True
    pairs, weights = sum_repeats(pair_keys(sources, targets), rows["weight"].to_numpy()[kept])
    counts = np.bincount(fates, rows["rows"].to_numpy(), len(Fate))
    return Chunk(
        pack=write_pack(
            folder, [join(lists) | {"linked": linked, "pair": pairs, "weight": weights}]
        ),
        vertices=offset,
        pairs=len(pairs),
        rows=Counter({fate: int(counts[fate]) for fate in Fate}),
        examples={fate: _example(rows, fates == fate) for fate in Fate if fate and counts[fate]},
    )


def _example(rows: pa.Table, chosen: np.ndarray) -> str:
    row = rows.slice(int(chosen.argmax()), 1)
    weight = pc.divide(row["weight"], row["rows"])[0].as_py()
    ends = f"{row['src'][0].as_py()!r} -> {row['dst'][0].as_py()!r}"
    return ends if weight is None else f"{ends} with weight {weight:g}"


def _refuse_bad_rows(
    stash: Stash, settings: Settings, table: DataFrame, blocked: pa.Table | None
) -> None:
    weight = weight_source(table, settings).strip("`")
    rows, total = stash.rows, stash.rows.total()
    examples = {fate: text for chunk in stash.chunks for fate, text in chunk.examples.items()}
    if bad := rows[Fate.BAD_WEIGHT]:
        raise InputError(
            f"'{weight}' is negative, NaN, infinite, above {HEAVIEST:g} or not a number in {bad:,} "
            f"of {total:,} rows, such as {bad_weight_example(table, settings, blocked)}.\n"
            "Mend the rows, leave them out with --where, or weigh them with --weight-expr."
        )
    names = {
        Fate.NULL_SOURCE: settings.src_col,
        Fate.NULL_TARGET: settings.dst_col,
        Fate.NULL_WEIGHT: weight,
    }
    nulls = {fate: rows[fate] for fate in names if rows[fate]}
    if sum(nulls.values()) > settings.max_null_share * total:
        found = "; ".join(
            f"'{names[fate]}' in {count:,}, such as {examples[fate]}"
            for fate, count in nulls.items()
        )
        raise InputError(
            f"{sum(nulls.values()) / total:.1%} of {total:,} rows have a null or empty value: {found}.\n"
            "That is often a broken join upstream. To drop such rows, raise --max-null-share."
        )
    if not total:
        cut = " after --where" if settings.where else " before --as-of" if settings.time_col else ""
        raise InputError(f"The edge table is empty{cut}.")
    if not rows[Fate.KEPT]:
        raise InputError(f"The edge table is empty once rows are dropped: {stash.reasons}.")
