"""The SGD kernel, for both orders.

Samples are taken BATCH at a time and share their negatives, which turns the work on the negatives
into small matrix products. Each works on a tile of columns at a time, with the negatives' tiles in
registers, and prefetches the next batch's rows so that memory is busy while it computes.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.jit import jit
from line_spark.kernels.simd import (
    LANES,
    add_scaled,
    aligned_zeros,
    has_wide_registers,
    item,
    lane_dot,
    load,
    prefetch,
    registers,
    row_sums,
    scale,
    sigmoid,
    store,
    tiling,
)

BATCH = LANES
_LOSS_EVERY = 128 * BATCH  # logarithms are dear, so the loss is measured on some batches only
_WIDEST_PANEL = 6  # tiles that fit in the 32 registers of AVX-512, beside a source's
_ONE_VECTOR = (0,)
_ONE = np.float32(1)

Sized = tuple[int, ...]


class Step(NamedTuple):
    rate: np.float32
    target_share: np.float32  # of the rate, for targets and negatives: zero freezes them
    decay: np.float32
    sharing: int  # samples that use one set of negatives: a multiple of BATCH


class Shape(NamedTuple):
    """Sizes as the *lengths* of tuples: these are part of the type, so the compiler knows them."""

    tiles: Sized
    vectors: Sized
    strip: Sized  # vectors updated at a time; any number gives the same result
    negatives: Sized
    panel: Sized  # negatives whose changes are summed side by side


def shape_for(width: int, negatives: int) -> Shape:
    panel = max(size for size in range(1, _WIDEST_PANEL + 1) if negatives % size == 0)
    tiles, vectors = tiling(width)
    strip = vectors if has_wide_registers() else 1
    return Shape(*((0,) * size for size in (tiles, vectors, strip, negatives, panel)))


def scratch_for(width: int, negatives: int) -> np.ndarray:
    return aligned_zeros(1, (negatives + 1) * BATCH * (LANES + 1) + negatives * width)[0]


@register_jitable(inline="always")
def _prefetch_tile(model: np.ndarray, offset: int, vectors: Sized) -> None:
    for vector in range(len(vectors)):
        prefetch(model, offset + vector * LANES)


@register_jitable(inline="always")
def _hold(
    held: Any,
    model: np.ndarray,
    rows: np.ndarray,
    at: int,
    column: int,
    vectors: Sized,
    shape: Shape,
) -> None:
    """Copy some vectors of each negative, whose rows start at rows.flat[at]."""
    width = len(shape.tiles) * len(shape.vectors) * LANES
    for n in range(len(shape.negatives)):
        piece = load(model, item(rows, at + n) * width + column, vectors)
        store(held, n * len(vectors) * LANES, piece)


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
    rate, target_share, decay, sharing = step
    source_keep, target_keep = _ONE - rate * decay, _ONE - target_share * rate * decay
    vectors, k, panel = shape.vectors, len(shape.negatives), len(shape.panel)
    narrow = shape.strip
    tile, strip = len(vectors) * LANES, len(narrow) * LANES
    width = len(shape.tiles) * tile
    # The scratch holds dot products lane by lane, then errors times the rate, then the
    # negatives' changes. In the first two, row k is the true target's.
    errors = (k + 1) * BATCH * LANES
    truth = errors + k * BATCH
    changes = truth + BATCH
    held, strips = registers(shape.negatives, vectors), registers(shape.negatives, narrow)
    sums = registers(shape.panel, narrow)
    loss, measured = 0.0, 0

    for first in range(0, len(pairs), BATCH):
        count = min(BATCH, len(pairs) - first)
        here, ahead = 2 * first, 2 * min(first + BATCH, len(pairs) - count)
        group = first // sharing * k
        next_group = min(group + k, negatives.size - k)

        for column in range(0, width, tile):
            _hold(held, model, negatives, group, column, vectors, shape)
            for b in range(count):
                _prefetch_tile(model, item(pairs, ahead + 2 * b) * width + column, vectors)
                source = load(model, item(pairs, here + 2 * b) * width + column, vectors)
                target = load(model, item(pairs, here + 2 * b + 1) * width + column, vectors)
                for n in range(k + 1):
                    dot = lane_dot(source, load(held, n * tile, vectors) if n < k else target)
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
            store(scratch, slot, scale(sign * rate, sigmoid(scale(-sign, scores))))
        if len(barred):
            for b in range(count):
                for n in range(k):
                    if barred[first + b, n]:
                        scratch[errors + n * BATCH + b] = 0

        for column in range(0, width, strip):
            for done in range(0, k, panel):
                slot = errors + done * BATCH
                source = load(model, item(pairs, here) * width + column, narrow)
                for n in range(panel):
                    row = item(negatives, next_group + done + n)
                    _prefetch_tile(model, row * width + column, narrow)
                    store(sums, n * strip, scale(item(scratch, slot + n * BATCH), source))
                for b in range(1, count):
                    source = load(model, item(pairs, here + 2 * b) * width + column, narrow)
                    for n in range(panel):
                        change, error = (
                            load(sums, n * strip, narrow),
                            item(scratch, slot + n * BATCH + b),
                        )
                        store(sums, n * strip, add_scaled(change, error, source))
                for n in range(panel):
                    store(scratch, changes + (done + n) * strip, load(sums, n * strip, narrow))

            _hold(strips, model, negatives, group, column, narrow, shape)
            for b in range(count):
                _prefetch_tile(model, item(pairs, ahead + 2 * b + 1) * width + column, narrow)
                source_at = item(pairs, here + 2 * b) * width + column
                target_at = item(pairs, here + 2 * b + 1) * width + column
                source, target = load(model, source_at, narrow), load(model, target_at, narrow)
                error = item(scratch, truth + b)
                moved = add_scaled(scale(target_keep, target), target_share * error, source)
                store(model, target_at, moved)
                moved = add_scaled(scale(source_keep, source), error, target)
                for n in range(k):
                    error = item(scratch, errors + n * BATCH + b)
                    moved = add_scaled(moved, error, load(strips, n * strip, narrow))
                store(model, source_at, moved)

            for n in range(k):
                row_at = item(negatives, group + n) * width + column
                change = load(scratch, changes + n * strip, narrow)
                store(model, row_at, add_scaled(load(model, row_at, narrow), target_share, change))
    return loss, measured
