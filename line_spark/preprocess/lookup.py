"""What a stored version holds for some vertices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.preprocess.ids import VertexIds, hash_prefix
from line_spark.schema import Schema
from line_spark.store.tables import EMBEDDINGS, sides_of, widened
from line_spark.store.version import Version


@dataclass(frozen=True)
class _Found:
    part: int  # a file of the version
    wanted: np.ndarray  # positions among the vertices
    rows: np.ndarray  # in the file


class Lookup:
    """Finds the vertices once, in only the files that can hold them, and then reads columns.

    A vertex that the version has for its features alone is found only with `edgeless`.
    """

    def __init__(self, version: Version, vertices: VertexIds, edgeless: bool = False) -> None:
        self.version, self.known = version, np.zeros(len(vertices), bool)
        self._found = []
        prefixes = hash_prefix(vertices.keys)
        parts = version.parts if edgeless else version.connected_parts
        for part, (first, last) in enumerate(version.manifest.regions[:parts]):
            if ((first <= prefixes) & (prefixes <= last)).any():
                rows = _rows_in(
                    version.read(EMBEDDINGS, part, version.id_columns), version.schema, vertices
                )
                if len(wanted := np.flatnonzero(rows >= 0)):
                    self._found.append(_Found(part, wanted, rows[wanted]))
                    self.known[wanted] = True

    def column(self, table: str, name: str, dtype: Any = None) -> np.ndarray:
        """A row for each vertex, zero if it is unknown. `dtype` is as in `Version.matrix`."""
        out = None
        for found in self._found:
            values = self.version.matrix(
                self.version.take(table, found.part, found.rows, [name])[name], dtype
            )
            out = self._zeros_like(values) if out is None else out
            out[found.wanted] = values
        if out is None:  # any row tells the width
            parts = range(self.version.parts)
            batches = (
                batch for part in parts for batch in self.version.batches(table, part, [name])
            )
            return self._zeros_like(self.version.matrix(next(filter(len, batches))[name], dtype))
        return out

    def _zeros_like(self, values: np.ndarray) -> np.ndarray:
        return np.zeros((len(self.known), *values.shape[1:]), values.dtype)


def _rows_in(stored: pa.Table, schema: Schema, vertices: VertexIds) -> np.ndarray:
    """For each vertex, its row among the stored ids, or -1."""
    rows, stored_ids, stored_sides = (
        np.full(len(vertices), -1),
        widened(stored["id"]),
        sides_of(stored, schema),
    )
    ids = vertices.ids
    if ids.type != stored_ids.type:
        ids, stored_ids = ids.cast(pa.large_string()), stored_ids.cast(pa.large_string())
    for side in np.unique(stored_sides):
        mine, theirs = np.flatnonzero(vertices.sides == side), np.flatnonzero(stored_sides == side)
        found = pc.index_in(ids.take(mine), stored_ids.take(theirs)).fill_null(-1).to_numpy()
        rows[mine] = np.where(found >= 0, theirs[found], -1)
    return rows
