"""Small operations on adjacency lists and rows."""

from collections.abc import Sequence

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.hashing import GOLDEN
from line_spark.kernels.jit import jit
from line_spark.kernels.quantize import unit_of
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


def squares(rows: np.ndarray) -> np.ndarray:
    """Each row's squared length."""
    return np.einsum("ij,ij->i", rows, rows)


def unit(rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """The rows at length one; a zero row stays zero."""
    length = np.sqrt(squares(rows))
    return np.divide(rows, np.where(length > 0, length, 1)[:, None], out=out)


@jit
def totals_by(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """np.bincount, without its 64-bit copies of both columns."""
    totals = np.zeros(count)
    for at in range(len(groups)):
        totals[groups[at]] += values[at]
    return totals


@register_jitable
def _bits_set(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM turns this loop into one instruction
        word &= word - np.uint64(1)
        count += 1
    return count


def compact(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """np.unique(values, return_inverse=True) for row numbers, by a bit set and not a sort."""
    # numpy puts large arrays on huge pages and numba does not, so kernels are given their output.
    places, present = (
        np.empty(len(values), np.int32),
        np.zeros(values.max(initial=0) // 64 + 1, "<u8"),
    )
    _rank(values, present, places)
    distinct = np.flatnonzero(np.unpackbits(present.view(np.uint8), bitorder="little").view(bool))
    return distinct.astype(np.int32), places


@jit
def _rank(values: np.ndarray, present: np.ndarray, places: np.ndarray) -> None:
    one = np.uint64(1)
    for value in values:
        present[np.uint32(value) >> 6] |= one << np.uint64(value & 63)
    before = np.zeros(len(present) + 1, np.int32)
    for word in range(len(present)):
        before[word + 1] = before[word] + _bits_set(present[word])
    for at, value in enumerate(values):
        word = int(np.uint32(value) >> 6)
        places[at] = before[word] + _bits_set(
            present[word] & ((one << np.uint64(value & 63)) - one)
        )


@jit
def weighted_means(
    bounds: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    codes: np.ndarray,
    means: np.ndarray,
) -> None:
    """Fill zeros with each list's weighted mean of the coded rows it names. Zero rows do not count."""
    size = codes.shape[1]
    for owner in range(len(means)):
        mean, total = means[owner], 0.0
        for at in range(bounds[owner], bounds[owner + 1]):
            for byte in range(0, size + 63, 64):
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


@jit
def set_bits(rows: np.ndarray, bits: np.ndarray, out: np.ndarray) -> None:
    """Set bit bits[i] of the row of bytes out[rows[i]]."""
    for at in range(len(rows)):
        out[rows[at], bits[at] >> 3] |= 1 << (bits[at] & 7)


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
