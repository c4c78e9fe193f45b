"""Keys: hashes of (side, id). Vertices are numbered in the order of their keys.

That spreads hubs evenly over the parts, and puts a vertex in the same region of every version, so
versions are matched without a shuffle.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.kernels.hashing import hash_texts, hashed
from line_spark.spark.packs import Parcel


def widened(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Ids as one array of int64 or of large strings."""
    wide = ids.cast(pa.int64() if pa.types.is_integer(ids.type) else pa.large_string())
    return wide.combine_chunks() if isinstance(wide, pa.ChunkedArray) else wide


def keys_of(ids: pa.Array, sides: np.ndarray | int) -> np.ndarray:
    if pa.types.is_integer(ids.type):
        return hashed(sides, ids.to_numpy())
    _, offsets, data = ids.buffers()
    starts = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    return hashed(sides, hash_texts(np.frombuffer(data or b"", np.uint8), starts))


def region_of(keys: np.ndarray) -> np.ndarray:
    """The top 16 bits of keys: enough to find a vertex's part, too few to tell its id."""
    return (keys >> np.uint64(48)).astype(np.int64)


def distinct(vertices: Parcel) -> tuple[np.ndarray, np.ndarray]:
    """A row for each distinct (side, id), in key order, and each row's place among those."""
    table = pa.table({name: vertices[name] for name in ("key", "side", "id")})
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    order = order.to_numpy().astype(np.int64)  # numpy before 2.1 cannot take by uint64
    ids, keys = vertices["id"].take(order), vertices["key"][order]
    first = np.ones(len(order), bool)
    first[1:] = (keys[1:] != keys[:-1]) | pc.not_equal(ids[1:], ids[:-1]).to_numpy(False)
    places = np.empty(len(order), np.int32)
    places[order] = np.cumsum(first) - 1
    return order[first], places


def match(wanted: Parcel, known: Parcel) -> np.ndarray:
    """For each wanted (side, id), its row among the known ones, or -1."""
    rows = np.full(len(wanted["side"]), -1)
    for side in np.unique(known["side"]):
        mine, theirs = np.flatnonzero(wanted["side"] == side), np.flatnonzero(known["side"] == side)
        found = (
            pc.index_in(wanted["id"].take(mine), known["id"].take(theirs)).fill_null(-1).to_numpy()
        )
        rows[mine] = np.where(found >= 0, theirs[found], -1)
    return rows
