"""Small operations on adjacency lists and rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.hashing import GOLDEN, mix
from line_spark.kernels.jit import jit

SKETCH = 16  # min-hashes of a vertex's neighbours
FILTER_BYTES = 64


def owners(indptr: np.ndarray) -> np.ndarray:
    """For each entry of the lists with these indptr, the number of its list."""
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))


def indptr_of(groups: np.ndarray, count: int) -> np.ndarray:
    """Where each group starts and ends once entries are sorted by group."""
    return np.concatenate([[0], np.cumsum(np.bincount(groups, minlength=count))])


def ranks(groups: np.ndarray) -> np.ndarray:
    """Each entry's position in its group; the groups are ascending."""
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


def sum_repeats_within(
    groups: np.ndarray, keys: np.ndarray, weights: np.ndarray, carried: Sequence[np.ndarray] = ()
) -> list[np.ndarray]:
    """As `sum_repeats` in each group, with each result's group first."""
    if not groups.any():
        summed = sum_repeats(keys, weights, carried=carried)
        return [groups[: len(summed[0])], *summed]
    parts = []
    for group, own in group_by(groups):
        summed = sum_repeats(keys[own], weights[own], carried=[each[own] for each in carried])
        parts.append([np.full(len(summed[0]), group, groups.dtype), *summed])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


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
    """np.unique(values, return_inverse=True) for row numbers, as int32.

    A bit set is far quicker than a sort, and is used where it is no larger than the values.
    """
    words = values.max(initial=0) // 64 + 1
    if words > len(values):
        distinct, positions = np.unique(values, return_inverse=True)
        return distinct.astype(np.int32), positions.astype(np.int32)
    present = RankedSet(values)
    positions, distinct = present.ranks(values), np.empty(len(present), np.int32)
    distinct[positions] = values
    return distinct, positions


@jit
def _counts_before(values: np.ndarray, present: np.ndarray, before: np.ndarray) -> None:
    for value in values:
        present[np.uint32(value) >> 6] |= np.uint64(1) << np.uint64(value & 63)
    for word in range(len(present)):
        before[word + 1] = before[word] + _bits_set(present[word])


@jit
def _ranks(values: np.ndarray, present: np.ndarray, before: np.ndarray, out: np.ndarray) -> None:
    for at, value in enumerate(values):
        word = int(np.uint32(value) >> 6)
        lower_bits = (np.uint64(1) << np.uint64(value & 63)) - np.uint64(1)
        out[at] = before[word] + _bits_set(present[word] & lower_bits)


class RankedSet:
    """Some row numbers as a bit set, which tells how many of them are below any one."""

    def __init__(self, values: np.ndarray) -> None:
        words = values.max(initial=0) // 64 + 1
        self._present, self._before = np.zeros(words, np.uint64), np.zeros(words + 1, np.int32)
        _counts_before(values, self._present, self._before)

    def __len__(self) -> int:
        return int(self._before[-1])

    def ranks(self, members: np.ndarray) -> np.ndarray:
        # numpy puts large arrays on huge pages and numba does not, so kernels are given their output.
        out = np.empty(len(members), np.int32)
        _ranks(members, self._present, self._before, out)
        return out


def index_in(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each wanted row number, a position in `among` that has it, or -1."""
    distinct, positions = compact(np.concatenate([among, wanted]))
    table = np.full(len(distinct), -1, np.int32)
    table[positions[: len(among)]] = np.arange(len(among))
    return table[positions[len(among) :]]


def group_by(groups: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each group that occurs, ascending, with the positions of its members in their order."""
    narrow = groups.astype(np.uint16) if groups.max(initial=0) < 2**16 else groups  # sorts by radix
    order = np.argsort(narrow, kind="stable")
    starts = np.flatnonzero(np.diff(narrow[order])) + 1
    for members in np.split(order, starts) if len(order) else []:
        yield int(groups[members[0]]), members


@register_jitable
def filter_bit(own_key: Any, neighbour_key: Any) -> Any:
    """A neighbour's bit in a vertex's Bloom filter; of uint64 arrays or, compiled, of two uint64."""
    return mix(mix(own_key) ^ neighbour_key) & np.uint64(8 * FILTER_BYTES - 1)


@jit
def add_to_filters(
    indptr: np.ndarray,
    own_keys: np.ndarray,
    keys: np.ndarray,
    chosen: np.ndarray,
    filters: np.ndarray,
) -> None:
    """Add the chosen keys of each list to its Bloom filter (lists, FILTER_BYTES)."""
    for owner in range(len(filters)):
        for at in range(indptr[owner], indptr[owner + 1]):
            if chosen[at]:
                bit = np.intp(filter_bit(own_keys[owner], keys[at]))
                filters[owner, bit >> 3] |= 1 << (bit & 7)


@jit
def add_to_hashes(
    indptr: np.ndarray, keys: np.ndarray, sums: np.ndarray, minima: np.ndarray
) -> None:
    """Add each list's keys to its sum, and to its min-hashes (lists, SKETCH).

    Two lists agree in a min-hash as often as their Jaccard index says.
    """
    for owner in range(len(sums)):
        own_keys, factor = keys[indptr[owner] : indptr[owner + 1]], GOLDEN
        for key in own_keys:
            sums[owner] += key
        for column in range(SKETCH):
            least = minima[owner, column]
            for key in own_keys:
                least = min(least, key * factor)
            minima[owner, column] = least
            factor *= GOLDEN
