"""Dividing samples among threads so that no two touch a row at once.

Rows are hashed into 2T groups. A sweep has 2T - 1 steps, as in a round-robin tournament: in each,
every thread owns one pair of groups, and over the sweep every pair meets once. A (step, thread)
is a *stratum*.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.alias import draw
from line_spark.kernels.hashing import GOLDEN
from line_spark.kernels.simd import item

_HALF = np.uint64(32)
_LOW = np.uint64(0xFFFFFFFF)


class Tournament(NamedTuple):
    groups: np.ndarray  # (strata, 2): the two groups that a stratum owns, step after step
    strata: np.ndarray  # (groups, groups): the stratum in which two different groups meet


def tournament(threads: int) -> Tournament:
    steps = 2 * threads - 1
    step, thread = np.divmod(np.arange(steps * threads), threads)
    first, second = (step + thread) % steps, np.where(thread, (step - thread) % steps, steps)
    strata = np.zeros((2 * threads, 2 * threads), np.uint16)
    strata[first, second] = strata[second, first] = np.arange(len(first))
    return Tournament(np.stack([first, second], axis=1), strata)


class SampleBuffer(NamedTuple):
    """What each thread has drawn in a sweep. A pair of rows is held as one 64-bit word."""

    drawn: np.ndarray  # (threads, most)
    chosen: np.ndarray  # (threads, most): each one's stratum
    by_stratum: np.ndarray  # (threads, most)
    indptr: np.ndarray  # (threads, strata + 2): of `by_stratum`, with a spare place for sorting


def sample_buffer(threads: int, most: int) -> SampleBuffer:
    drawn, by_stratum = np.empty((2, threads, most), np.uint64)
    indptr = np.zeros((threads, threads * (2 * threads - 1) + 2), np.uint32)
    return SampleBuffer(drawn, np.empty((threads, most), np.uint16), by_stratum, indptr)


class Draw(NamedTuple):
    thread: int
    pairs: int
    run: int  # as in `alias.draw`
    key: np.uint64  # of the draws
    layout: np.uint64  # of the hash that makes the groups


@register_jitable
def fill(buffer: SampleBuffer, table: np.ndarray, strata: np.ndarray, what: Draw) -> None:
    """Draw one thread's pairs from an alias table, and sort them by stratum, keeping their order."""
    thread, count = what.thread, what.pairs
    by_stratum, indptr = buffer.by_stratum[thread], buffer.indptr[thread]
    if len(buffer.indptr) == 1:
        draw(table, what.key, what.run, by_stratum[:count])
        indptr[1] = count
        return
    drawn, chosen = buffer.drawn[thread][:count], buffer.chosen[thread][:count]
    draw(table, what.key, what.run, drawn)
    _choose_strata(drawn, strata, what.layout, chosen)
    for at in range(len(indptr)):
        indptr[at] = 0
    for stratum in chosen:
        indptr[np.uint64(stratum + 2)] += 1
    for at in range(2, len(indptr)):
        indptr[at] += indptr[at - 1]
    for at in range(len(drawn)):
        end = np.uint64(chosen[at] + 1)
        by_stratum[indptr[end]] = drawn[at]
        indptr[end] += 1


@register_jitable
def _choose_strata(
    pairs: np.ndarray, strata: np.ndarray, key: np.uint64, chosen: np.ndarray
) -> None:
    groups = len(strata)
    for at in range(len(pairs)):
        first = _group(pairs[at] & _LOW, key, groups)
        second = _group(pairs[at] >> _HALF, key, groups)
        # A pair within one group can go to any step.
        other = _group(np.uint64(at), key, groups - 1)
        other += other >= first
        chosen[at] = item(strata, first * groups + (other if first == second else second))


@register_jitable
def _group(row: np.uint64, key: np.uint64, groups: int) -> np.intp:
    value = (row ^ key) * GOLDEN
    value = (value ^ (value >> _HALF)) * GOLDEN
    return np.intp((value >> _HALF) * np.uint64(groups) >> _HALF)


@register_jitable
def size_of(buffer: SampleBuffer, stratum: int) -> int:
    size = 0
    for thread in range(len(buffer.indptr)):
        size += int(np.intp(buffer.indptr[thread, stratum + 1] - buffer.indptr[thread, stratum]))
    return size


@register_jitable
def gather(buffer: SampleBuffer, stratum: int, skip: int, out: np.ndarray) -> None:
    """Fill `out` with a stratum's pairs from `skip` on, starting over if they are too few."""
    thread, done = 0, 0
    while done < len(out):
        first, end = buffer.indptr[thread, stratum], buffer.indptr[thread, stratum + 1]
        piece, rest = buffer.by_stratum[thread][first:end][skip:], out[done:]
        count = min(len(piece), len(rest))
        for at in range(count):
            rest[at] = piece[at]
        done, skip = done + count, max(0, skip - int(np.intp(end - first)))
        thread = thread + 1 if thread + 1 < len(buffer.indptr) else 0
