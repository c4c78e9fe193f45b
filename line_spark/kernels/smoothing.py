"""The weighted mean of each vertex's neighbours' rows, and the smoothing step that is built on it.

All rows here are quantized. A row of zeros stands for no row, and does not count in a mean.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.jit import jit
from line_spark.kernels.quantize import quantize_row, scale_of
from line_spark.kernels.simd import item, prefetch

_AHEAD = 12
_CACHE_LINE = 64


class WeightedLists(NamedTuple):
    """Vertex v's neighbours are the known rows positions[indptr[v]:indptr[v + 1]]."""

    indptr: np.ndarray
    positions: np.ndarray
    weights: np.ndarray

    def of_vertices(self, first: int, end: int) -> "WeightedLists":
        return self._replace(indptr=self.indptr[first : end + 1])


class Blend(NamedTuple):
    """row <- unit(row + strength * mean - shift), and then further along its last move."""

    strength: np.float32
    shift: np.ndarray
    momentum: np.float32


@register_jitable(inline="always")
def _add_neighbours(
    lists: WeightedLists, vertex: int, known: np.ndarray, total: np.ndarray
) -> np.float32:
    """Add a vertex's weighted neighbours to a total, and return the sum of their weights."""
    size, last, weight = known.shape[1], len(lists.positions) - 1, 0.0
    for at in range(lists.indptr[vertex], lists.indptr[vertex + 1]):
        ahead = item(lists.positions, min(at + _AHEAD, last)) * size
        for byte in range(0, size, _CACHE_LINE):
            prefetch(known, ahead + byte)
        prefetch(known, ahead + size - 1)
        row = known[np.uint32(item(lists.positions, at))]
        if row[-1] != 0:
            weight += item(lists.weights, at)
            factor = item(lists.weights, at) * scale_of(row)
            for column in range(len(total)):
                total[column] += factor * np.float32(row[column])
    return np.float32(weight)


@jit
def add_weighted_rows(
    lists: WeightedLists, known: np.ndarray, sums: np.ndarray, totals: np.ndarray
) -> None:
    """Add each vertex's weighted neighbours to its sum, and their weights to its total."""
    for vertex in range(len(sums)):
        totals[vertex] += _add_neighbours(lists, vertex, known, sums[vertex])


@register_jitable
def _normalise(row: np.ndarray) -> bool:
    """False for a row of zeros."""
    square = np.float32(0)
    for column in range(len(row)):
        square += row[column] * row[column]
    factor = np.float32(1) / np.sqrt(square) if square > 0 else np.float32(0)
    for column in range(len(row)):
        row[column] *= factor
    return bool(square > 0)


@jit
def smooth_rows(
    lists: WeightedLists, known: np.ndarray, rows: np.ndarray, blend: Blend, moved: np.ndarray
) -> float:
    """Take one step from `rows`. `moved` has the rows of a step earlier, and gets the new ones.

    A vertex with no row takes its neighbours' direction. Returns the sum of the means' squared
    lengths: a mean is short where the neighbours disagree, and such a vertex moves little.
    """
    dim, agreement = rows.shape[1] - 1, 0.0
    new = np.empty(dim, np.float32)
    for vertex in range(len(rows)):
        for column in range(dim):
            new[column] = 0
        weight, square = _add_neighbours(lists, vertex, known, new), np.float32(0)
        row, earlier = rows[vertex], moved[vertex]
        to_mean = np.float32(1) / weight if weight > 0 else np.float32(0)
        for column in range(dim):
            new[column] *= to_mean
            square += new[column] * new[column]
        agreement += float(square)
        if row[-1] != 0:
            scale = scale_of(row)
            for column in range(dim):
                own = scale * np.float32(row[column])
                new[column] = own + blend.strength * new[column] - blend.shift[column]
            if not _normalise(new):
                for column in range(dim + 1):
                    earlier[column] = row[column]
                continue
            if blend.momentum:
                scale = scale_of(earlier)
                for column in range(dim):
                    move = new[column] - scale * np.float32(earlier[column])
                    new[column] += blend.momentum * move
        _normalise(new)
        quantize_row(new, earlier)
    return agreement
