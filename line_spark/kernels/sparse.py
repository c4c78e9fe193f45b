"""Small operations on adjacency lists and rows."""

from collections.abc import Sequence

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.hashing import GOLDEN
from line_spark.kernels.jit import jit
from line_spark.kernels.merge import unit_of
from line_spark.kernels.simd import prefetch

SKETCH = 16  # min-hashes of a vertex's neighbours
_AHEAD = 8


def owners(bounds: np.ndarray) -> np.ndarray:
    """For each entry of the lists with these bounds, the number of its list."""
    return np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))


def bounds_of(groups: np.ndarray, count: int) -> np.ndarray:
    """Where each group starts and ends once entries are sorted by group."""
    return np.concatenate([[0], np.cumsum(np.bincount(groups, minlength=count))])


def ranks(groups: np.ndarray) -> np.ndarray:
    """Each entry's place in its group; the groups are ascending."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two columns of non-negative 32-bit numbers as one that sorts the same way."""
    return first.astype(np.int64) << 32 | second.astype(np.int64)


def pair_ends(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def sum_repeats(
    keys: np.ndarray, *weights: np.ndarray, carried: Sequence[np.ndarray] = ()
) -> list[np.ndarray]:
    """The distinct keys, ascending, then each weight's sums, then a value of each carried column."""
    order = np.argsort(keys)
    keys, sums = keys[order], [each[order] for each in weights]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    if len(starts) < len(keys):
        keys, order = keys[starts], order[starts]
        sums = [np.add.reduceat(each, starts) for each in sums]
    return [keys, *sums, *(each[order] for each in carried)]


def unit(rows: np.ndarray) -> np.ndarray:
    """The rows at length one; a zero row stays zero."""
    length = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows / np.where(length > 0, length, 1)[:, None]


@register_jitable
def _bits_set(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM turns this loop into one instruction
        word &= word - np.uint64(1)
        count += 1
    return count


@jit
def compact(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """np.unique(values, return_inverse=True) for row numbers, by a bit set and not a sort."""
    one, top = np.uint64(1), 0
    for value in values:
        top = max(top, value)
    present = np.zeros(top // 64 + 1, np.uint64)
    for value in values:
        present[value >> 6] |= one << np.uint64(value & 63)
    before = np.zeros(len(present) + 1, np.int32)
    for word in range(len(present)):
        before[word + 1] = before[word] + _bits_set(present[word])
    distinct, places = np.empty(before[-1], values.dtype), np.empty(len(values), np.int32)
    for at, value in enumerate(values):
        lower = present[value >> 6] & ((one << np.uint64(value & 63)) - one)
        places[at] = before[value >> 6] + _bits_set(lower)
        distinct[places[at]] = value
    return distinct, places


@jit
def weighted_means(
    bounds: np.ndarray, places: np.ndarray, weights: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """For each list, the weighted mean of the coded rows that it names. Zero rows do not count."""
    size = codes.shape[1]
    means = np.zeros((len(bounds) - 1, size - 1), np.float32)
    for owner in range(len(means)):
        mean, total = means[owner], 0.0
        for at in range(bounds[owner], bounds[owner + 1]):
            for byte in range(0, size, 64):
                prefetch(codes, places[min(at + _AHEAD, len(places) - 1)] * size + byte)
            code = codes[places[at]]
            if code[-1] != 0:
                total += weights[at]
                factor = np.float32(weights[at]) * unit_of(code)
                for column in range(len(mean)):
                    mean[column] += factor * np.float32(code[column])
        factor = np.float32(1 / total if total else 0.0)
        for column in range(len(mean)):
            mean[column] *= factor
    return means


@jit
def min_hashes(bounds: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """(lists, SKETCH): two lists agree in a column as often as their Jaccard index says."""
    sketches = np.empty((len(bounds) - 1, SKETCH), np.uint16)
    for owner in range(len(sketches)):
        factor = GOLDEN
        for column in range(SKETCH):
            least = ~np.uint64(0)
            for at in range(bounds[owner], bounds[owner + 1]):
                least = min(least, keys[at] * factor)
            sketches[owner, column] = least >> np.uint64(16)
            factor *= GOLDEN
    return sketches
