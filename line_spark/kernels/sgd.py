"""The SGD kernel, for both orders.

Samples are taken BATCH at a time and share their negatives, which turns the work on the negatives
into small matrix products on rows that are already in the cache. Prefetches are spread over the
three phases so that memory is busy while each computes.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.jit import jit
from line_spark.kernels.simd import (
    LANES,
    add_scaled,
    aligned_zeros,
    item,
    lane_dot,
    load,
    prefetch,
    row_sums,
    scale,
    sigmoid,
    store,
    tiling,
)

BATCH = LANES
_LOSS_EVERY = 128 * BATCH  # logarithms are dear, so the loss is measured on some batches only
_ONE_VECTOR = (0,)
_ONE = np.float32(1)


class Step(NamedTuple):
    source_rate: np.float32
    target_rate: np.float32  # also the negatives'; zero freezes both
    decay: np.float32
    sharing: int  # samples that use one set of negatives: a multiple of BATCH


class Shape(NamedTuple):
    """Sizes as the *lengths* of tuples: these are part of the type, so the compiler knows them."""

    tiles: tuple[int, ...]
    vectors: tuple[int, ...]
    negatives: tuple[int, ...]


def shape_for(width: int, negatives: int) -> Shape:
    return Shape(*((0,) * size for size in (*tiling(width), negatives)))


def scratch_for(width: int, negatives: int) -> np.ndarray:
    return aligned_zeros(1, (negatives + 1) * BATCH * (LANES + 1) + negatives * width)[0]


@register_jitable(inline="always")
def _prefetch_tile(model: np.ndarray, offset: int, vectors: tuple[int, ...]) -> None:
    for vector in range(len(vectors)):
        prefetch(model, offset + vector * LANES)


@jit
def descend(
    model: np.ndarray,
    pairs: np.ndarray,
    negatives: np.ndarray,
    barred: np.ndarray,
    step: Step,
    scratch: np.ndarray,
    shape: Shape,
) -> tuple[float, int]:
    """Take a step for each pair. Returns a sum of losses, and the number of samples in it.

    model      (rows, width) float32, updated in place
    pairs      (n, 2) source and target rows
    negatives  (ceil(n / sharing), K) rows
    barred     (n, K) the negatives that a sample must not use, or (0, K)
    """
    source_rate, target_rate, decay, sharing = step
    source_keep, target_keep = _ONE - source_rate * decay, _ONE - target_rate * decay
    vectors, k = shape.vectors, len(shape.negatives)
    tile = len(vectors) * LANES
    width = len(shape.tiles) * tile
    # The scratch holds dot products lane by lane, then errors, then the negatives' changes.
    # In the first two, row k is the true target's.
    errors = (k + 1) * BATCH * LANES
    truth = errors + k * BATCH
    changes = truth + BATCH
    loss, measured = 0.0, 0

    for first in range(0, len(pairs), BATCH):
        count = min(BATCH, len(pairs) - first)
        here, ahead = 2 * first, 2 * min(first + BATCH, len(pairs) - count)
        group = first // sharing * k
        next_group = min(group + k, negatives.size - k)

        for column in range(0, width, tile):
            for b in range(count):
                _prefetch_tile(model, item(pairs, ahead + 2 * b) * width + column, vectors)
                source = load(model, item(pairs, here + 2 * b) * width + column, vectors)
                for n in range(k + 1):
                    row = item(negatives, group + n) if n < k else item(pairs, here + 2 * b + 1)
                    dot = lane_dot(source, load(model, row * width + column, vectors))
                    slot = (n * BATCH + b) * LANES
                    if column:
                        dot = add_scaled(dot, _ONE, load(scratch, slot, _ONE_VECTOR))
                    store(scratch, slot, dot)

        for n in range(k + 1):
            scores = row_sums(scratch, n * BATCH * LANES)
            slot = errors + n * BATCH
            sign = -_ONE if n < k else _ONE
            if first % _LOSS_EVERY == 0:
                store(scratch, slot, scale(-sign, scores))
                for b in range(count):
                    loss += np.logaddexp(np.float32(0), item(scratch, slot + b))
                measured += count * (n == k)
            store(scratch, slot, scale(sign, sigmoid(scale(-sign, scores))))
        if len(barred):
            for b in range(count):
                for n in range(k):
                    if barred[first + b, n]:
                        scratch[errors + n * BATCH + b] = 0

        for column in range(0, width, tile):
            for n in range(k):
                _prefetch_tile(model, item(negatives, next_group + n) * width + column, vectors)
                source = load(model, item(pairs, here) * width + column, vectors)
                change = scale(item(scratch, errors + n * BATCH), source)
                for b in range(1, count):
                    source = load(model, item(pairs, here + 2 * b) * width + column, vectors)
                    change = add_scaled(change, item(scratch, errors + n * BATCH + b), source)
                store(scratch, changes + n * tile, change)

            for b in range(count):
                _prefetch_tile(model, item(pairs, ahead + 2 * b + 1) * width + column, vectors)
                source_at = item(pairs, here + 2 * b) * width + column
                target_at = item(pairs, here + 2 * b + 1) * width + column
                source, target = load(model, source_at, vectors), load(model, target_at, vectors)
                error = item(scratch, truth + b)
                moved = add_scaled(scale(target_keep, target), target_rate * error, source)
                store(model, target_at, moved)
                moved = add_scaled(scale(source_keep, source), source_rate * error, target)
                for n in range(k):
                    negative = load(model, item(negatives, group + n) * width + column, vectors)
                    error = item(scratch, errors + n * BATCH + b)
                    moved = add_scaled(moved, source_rate * error, negative)
                store(model, source_at, moved)

            for n in range(k):
                row_at = item(negatives, group + n) * width + column
                change = load(scratch, changes + n * tile, vectors)
                store(model, row_at, add_scaled(load(model, row_at, vectors), target_rate, change))
    return loss, measured
