"""Dividing samples among threads so that no two touch a row at once.

Rows are hashed into 2T blocks. A sweep has 2T - 1 steps, as in a round-robin tournament: in each,
every thread owns one pair of blocks, and over the sweep every pair meets once. A (step, thread)
is a *stratum*.
"""

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.hashing import GOLDEN
from line_spark.kernels.jit import jit
from line_spark.kernels.simd import item

_HALF = np.uint64(32)


def tournament(threads: int) -> np.ndarray:
    """(steps, threads, 2): the two blocks that a thread owns in a step."""
    steps = 2 * threads - 1
    step, thread = np.meshgrid(np.arange(steps), np.arange(threads), indexing="ij")
    return np.stack([(step + thread) % steps, np.where(thread, (step - thread) % steps, steps)], -1)


def strata_by_blocks(threads: int) -> np.ndarray:
    """(blocks, blocks): the stratum in which two different blocks meet."""
    first, second = tournament(threads).reshape(-1, 2).T
    strata = np.zeros((2 * threads, 2 * threads), np.uint16)
    strata[first, second] = strata[second, first] = np.arange(len(first))
    return strata


@register_jitable
def _block(row: int, key: np.uint64, blocks: int) -> np.intp:
    value = (np.uint64(row) ^ key) * GOLDEN
    value = (value ^ (value >> _HALF)) * GOLDEN
    return np.intp((value >> _HALF) * np.uint64(blocks) >> _HALF)


@jit
def sort_into_strata(
    pairs: np.ndarray, strata: np.ndarray, key: np.uint64, out: np.ndarray
) -> np.ndarray:
    """Copy pairs (n, 2) to `out` by stratum, keeping their order. Returns the strata' indptr."""
    blocks = len(strata)
    chosen = np.empty(len(pairs), np.uint16)
    for at in range(len(pairs)):
        first = _block(item(pairs, 2 * at), key, blocks)
        second = _block(item(pairs, 2 * at + 1), key, blocks)
        # A pair within one block can go to any step.
        other = _block(at, key, blocks - 1)
        other += other >= first
        chosen[at] = item(strata, first * blocks + (other if first == second else second))
    indptr = np.zeros(blocks * (blocks - 1) // 2 + 1, np.int64)
    for stratum in chosen:
        indptr[np.uint64(stratum + 1)] += 1
    indptr = np.cumsum(indptr)
    ends = indptr.astype(np.uint64)
    whole, sorted_whole = pairs.view(np.uint64).reshape(-1), out.view(np.uint64).reshape(-1)
    for at in range(len(pairs)):
        sorted_whole[ends[chosen[at]]] = whole[at]
        ends[chosen[at]] += np.uint64(1)
    return indptr


@jit
def gather_stratum(buffers: np.ndarray, indptr: np.ndarray, stratum: int) -> np.ndarray:
    """One stratum of each buffer that `sort_into_strata` made, joined."""
    size = 0
    for buffer in range(len(buffers)):
        size += indptr[buffer, stratum + 1] - indptr[buffer, stratum]
    joined, done = np.empty(size, np.uint64), 0
    for buffer in range(len(buffers)):
        whole = (
            buffers[buffer]
            .view(np.uint64)
            .reshape(-1)[indptr[buffer, stratum] : indptr[buffer, stratum + 1]]
        )
        rest = joined[done:]
        for at in range(len(whole)):
            rest[at] = whole[at]
        done += len(whole)
    return joined.view(np.uint32).reshape(-1, 2)
