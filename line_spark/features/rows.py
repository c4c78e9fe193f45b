"""Some vertices' features, in memory."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from line_spark.errors import InputError
from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import indptr_of, owners, pair_ends, pair_keys, sum_repeats
from line_spark.preprocess.ids import VertexIds, distinct
from line_spark.records import fields_of, take


@dataclass(frozen=True)
class FeatureRows(VertexIds):
    """Lists are Arrow's, so that rows can be taken, joined and stored as any record's are."""

    values: pa.Array  # each vertex's array, or the weights of its features
    hashes: pa.Array | None  # of those features, in 31 bits; None with arrays

    @classmethod
    def of(
        cls, vertices: VertexIds, indptr: np.ndarray, values: np.ndarray, hashes: np.ndarray | None
    ) -> "FeatureRows":
        def lists(entries: np.ndarray) -> pa.Array:
            return pa.LargeListArray.from_arrays(indptr, entries)

        own = None if hashes is None else lists(hashes)
        return cls(**fields_of(vertices), values=lists(values), hashes=own)

    @property
    def vertices(self) -> VertexIds:
        return VertexIds(self.ids, self.sides, self.keys)

    @property
    def indptr(self) -> np.ndarray:
        offsets = self.values.offsets.to_numpy()
        return offsets - offsets[0]

    @property
    def checksum(self) -> int:
        """The sum over several sets of rows is the same however they were split."""
        indptr, values = self.indptr, flat(self.values).astype(np.float32).view(np.uint32)
        own = owners(indptr)
        places = np.arange(len(own)) - indptr[own] if self.hashes is None else flat(self.hashes)
        return int(hashed(self.keys[own], places, values).sum())

    def merged(self) -> "FeatureRows":
        """A row for each vertex, in key order. The weights of a repeated feature are added."""
        firsts, positions = distinct(self.vertices)
        if self.hashes is None:
            if len(firsts) < len(self):
                twice = self.ids[int(firsts[np.bincount(positions).argmax()])].as_py()
                raise InputError(f"The id {twice!r} has more than one array in --features.")
            return take(self, firsts)
        keys = pair_keys(positions[owners(self.indptr)], flat(self.hashes))
        keys, weights = sum_repeats(keys, flat(self.values))
        rows, hashes = pair_ends(keys)
        return self.of(take(self.vertices, firsts), indptr_of(rows, len(firsts)), weights, hashes)


def flat(lists: pa.Array) -> np.ndarray:
    return lists.flatten().to_numpy()
