"""Vertices' ids, and their keys: hashes of (side, id).

Vertices are numbered in the order of their keys. That makes each partition a random sample, and
puts a vertex at the same place in every version, so versions are matched without a shuffle.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.kernels.hashing import hash_texts, hashed
from line_spark.schema import SIDES
from line_spark.store.tables import widened

PREFIX_BITS = 16


@dataclass(frozen=True)
class VertexIds:
    ids: pa.Array  # int64 or large_string
    sides: np.ndarray  # each one's type, by its number in the schema
    keys: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)


def vertex_ids(ids: pa.Array | pa.ChunkedArray, sides: np.ndarray | int) -> VertexIds:
    wide = widened(ids)
    return VertexIds(wide, np.full(len(wide), sides, np.int8), keys_of(wide, sides))


def keys_of(ids: pa.Array, sides: np.ndarray | int) -> np.ndarray:
    if pa.types.is_integer(ids.type):
        if np.max(sides, initial=0) < len(SIDES):
            return hashed(sides, ids.to_numpy())
        # A refresh may add a type whose ids are text, and all ids are then held as text.
        ids = ids.cast(pa.large_string())
    _, offsets, data = ids.buffers()
    starts = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    return hashed(sides, hash_texts(np.frombuffer(data or b"", np.uint8), starts))


def hash_prefix(keys: np.ndarray) -> np.ndarray:
    """The top bits of keys: enough to find a vertex's file, too few to tell its id."""
    return (keys >> np.uint64(64 - PREFIX_BITS)).astype(np.int64)


def distinct(vertices: VertexIds) -> tuple[np.ndarray, np.ndarray]:
    """A row for each distinct (side, id), in key order, and each row's position among those."""
    table = pa.table({"key": vertices.keys, "side": vertices.sides, "id": vertices.ids})
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    order = order.to_numpy().astype(np.int64)  # numpy before 2.1 cannot take by uint64
    ids, keys = vertices.ids.take(order), vertices.keys[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (keys[1:] != keys[:-1]) | pc.not_equal(ids[1:], ids[:-1]).to_numpy(False)
    positions = np.empty(len(order), np.int32)
    positions[order] = np.cumsum(is_first) - 1
    return order[is_first], positions
