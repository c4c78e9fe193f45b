"""The ranges' half of a round: merge the shards' changes, and write what each reads next."""

import itertools
from functools import partial

import numpy as np

from line_spark.fs import Location
from line_spark.kernels import quantize
from line_spark.kernels.sparse import compact
from line_spark.spark.packs import collect, read_parcel, read_parcels, write_pack
from line_spark.spark.tasks import Crew
from line_spark.train.context import Training
from line_spark.train.model import State

_DRIVER_MERGE_BYTES = 64 * 2**20  # below this, a Spark job takes longer than the merge


def _held(training: Training, index: int, kind: str) -> list[np.ndarray]:
    """The places in a range of each shard's private or shared rows."""
    return [each[kind] for each in read_parcels([shard.rows for shard in training.shards], index)]


def deal_private(index: int, folder: Location, training: Training) -> Location:
    """In a refresh, the start of each shard's private rows in a range."""
    places = _held(training, index, "private")
    rows = training.start.rows(index, np.concatenate(places), training.given)
    pieces = np.split(quantize.encoded(rows, quantize.FINE), np.cumsum([*map(len, places)])[:-1])
    return write_pack(folder, ({"rows": piece} for piece in pieces))


def merge_ranges(
    crew: Crew, training: Training, state: State | None, changes: list[Location]
) -> list[Location | None]:
    travelling = sum(shard.shared for shard in training.shards) * training.start.dim
    task = partial(_merge_range, training=training, state=state, changes=changes)
    if not travelling:
        return [None] * training.ranges
    if travelling < _DRIVER_MERGE_BYTES:
        return [task(index, crew.folder) for index in range(training.ranges)]
    return crew.map(training.ranges, task)


def _merge_range(
    index: int, folder: Location, training: Training, state: State | None, changes: list[Location]
) -> Location | None:
    """Merge one range, or with no state deal its start, and write what each shard reads next."""
    if state and not state.merged[index]:
        return None
    held = _held(training, index, "shared")
    bounds = np.cumsum([0, *map(len, held)])
    if not bounds[-1]:
        return None
    places, row_of = compact(np.concatenate(held))
    if state and (last := state.merged[index]):
        rows = read_parcel(last, 0, ["rows"])["rows"].copy()
        codes = collect(changes, index)["codes"]
        coarse = quantize.empty_codes(len(rows), training.start.dim)
        quantize.merge_changes(rows, codes, row_of, bounds, coarse)
    else:
        start = training.start.rows(index, places, training.given)
        rows, coarse = quantize.encoded(start, quantize.FINE), quantize.encoded(start)
    own = {"places": places, "rows": rows, "codes": coarse[:0]}
    if training.one_copy:
        return write_pack(folder, [own, {"places": places, "rows": rows[:0], "codes": coarse}])
    copies = (
        {"places": places[:0], "rows": rows[:0], "codes": coarse.take(mine, axis=0)}
        for mine in np.split(row_of, bounds[1:-1])
    )
    return write_pack(folder, itertools.chain([own], copies))


def pull_shared(training: Training, merged: Location, shard: int, places: np.ndarray) -> np.ndarray:
    """The codes of a shard's shared rows, which have these places in a merged range."""
    if not training.one_copy:
        return read_parcel(merged, 1 + shard)["codes"]
    common = read_parcel(merged, 1)
    return common["codes"].take(np.searchsorted(common["places"], places), axis=0)
