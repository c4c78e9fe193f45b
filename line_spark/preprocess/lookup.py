"""What a stored version knows of a graph's vertices."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from line_spark.preprocess.ids import match, region_of, widened
from line_spark.spark.packs import Parcel
from line_spark.store.tables import as_matrix, sides_of
from line_spark.store.version import Version

_DTYPES = {"sketch": np.uint16, "filter": np.uint8}


def fetch_known(version: Version, table: str, columns: Sequence[str], vertices: Parcel) -> Parcel:
    """The columns for each of the vertices (id, side, key), zero where `known` is false."""
    count, regions = len(vertices["key"]), region_of(vertices["key"])
    found: Parcel = {"known": np.zeros(count, bool)}
    for part, (first, last) in enumerate(version.manifest.regions):
        if not ((first <= regions) & (regions <= last)).any():
            continue
        ids = version.read(table, part, version.id_columns)
        rows = match(vertices, {"id": widened(ids["id"]), "side": sides_of(ids)})
        mine = np.flatnonzero(rows >= 0)
        if not len(mine):
            continue
        found["known"][mine] = True
        for name in columns:
            values = _values(name, version.take(table, part, rows[mine], [name])[name])
            found.setdefault(name, np.zeros((count, *values.shape[1:]), values.dtype))[mine] = (
                values
            )
    for name in set(columns) - set(found):
        sample = _values(name, next(version.batches(table, 0, [name]))[name])
        found[name] = np.zeros((count, *sample.shape[1:]), sample.dtype)
    return found


def _values(name: str, column: pa.ChunkedArray) -> np.ndarray:
    usual = np.int8 if name.startswith("anchor_") else np.float32
    return as_matrix(column, _DTYPES.get(name, usual))


def raw_tables(order: int) -> list[str]:
    """The model table's columns for an order: its vectors, then its contexts if it has any."""
    return [f"vertex_{order}", f"context_{order}"][:order]


def start_table(order: int, table: int, two_sided: bool) -> str:
    """The column whose mean over a vertex's neighbours is a good start for its row in a table.

    With two sides, second order puts a vertex near its neighbours' contexts, not their vectors.
    """
    return raw_tables(order)[(table + two_sided) % order]
