"""The ranges' half of a round: merge the shards' changes, and write what each reads next."""

from functools import partial

import numpy as np

from line_spark.exchange.packs import read_parcel, write_pack
from line_spark.exchange.tasks import Crew
from line_spark.kernels import merge
from line_spark.kernels.sparse import compact
from line_spark.storage import Location
from line_spark.training.course import Training
from line_spark.training.model import State

_DRIVER_MERGE_BYTES = 64 * 2**20  # below this, a Spark job takes longer than the merge


def deal_private(index: int, folder: Location, training: Training) -> Location:
    """In a refresh, the start of each shard's private rows in a range."""
    places = [read_parcel(shard.rows, index)["private"] for shard in training.shards]
    rows = training.start.rows(index, np.concatenate(places), training.given)
    pieces = np.split(rows, np.cumsum([*map(len, places)])[:-1])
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
    held = [read_parcel(shard.rows, index)["shared"] for shard in training.shards]
    bounds, dim = np.cumsum([0, *map(len, held)]), training.start.dim
    if not bounds[-1]:
        return None
    places, row_of = compact(np.concatenate(held))
    if state and (last := state.merged[index]):
        rows = read_parcel(last, 0, ["rows"])["rows"].copy()
        codes = merge.empty_codes(bounds[-1], dim)
        for pack, piece in zip(changes, np.split(codes, bounds[1:-1]), strict=True):
            piece[:] = read_parcel(pack, index)["codes"]
        merge.merge_changes(rows, codes, row_of, bounds)
    else:
        rows, codes = (
            training.start.rows(index, places, training.given),
            merge.empty_codes(len(places), dim),
        )
        merge.encode(rows, codes)
        codes = codes[row_of]
    own = {"places": places, "rows": rows, "codes": codes[:0]}
    pulls = [
        {"places": places[:0], "rows": rows[:0], "codes": piece}
        for piece in np.split(codes, bounds[1:-1])
    ]
    return write_pack(folder, [own, *pulls])
