"""The SGD kernel, of both orders.

Samples are taken BATCH at a time and share their negatives, which turns the work on the negatives
into small matrix products. Each works on a tile of columns at a time, with the negatives' tiles in
registers, and prefetches the next batch's rows so that memory is busy while it computes.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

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
_LOSS_EVERY = 256 * BATCH  # logarithms are dear, so the loss is measured on some batches only
_WIDEST_PANEL = 6  # tiles that fit in the 32 registers of AVX-512, beside a source's
_VECTORS_IN_A_LINE = 2  # of the cache
_ONE_VECTOR = (0,)
_ONE = np.float32(1)

Sized = tuple[int, ...]
_inline = register_jitable(inline="always")


class Step(NamedTuple):
    rate: np.float32
    target_share: np.float32  # of the rate, for targets and negatives: zero freezes them
    decay: np.float32
    negatives: int
    sharing: int  # samples that use one set of negatives: a multiple of BATCH


class Shape(NamedTuple):
    """Sizes as the *lengths* of tuples: these are part of the type, so the compiler knows them."""

    tiles: Sized
    vectors: Sized
    strip: Sized  # vectors updated at a time; any number gives the same result
    negatives: Sized
    panel: Sized  # negatives whose gradients are summed side by side


def shape_for(width: int, negatives: int) -> Shape:
    panel = max(size for size in range(1, _WIDEST_PANEL + 1) if negatives % size == 0)
    tiles, vectors = tiling(width)
    strip = vectors if has_wide_registers() else 1
    return Shape(*((0,) * size for size in (tiles, vectors, strip, negatives, panel)))


def scratch_for(width: int, negatives: int) -> np.ndarray:
    return aligned_zeros(1, (negatives + 1) * BATCH * (LANES + 1) + negatives * width)[0]


class _Batch(NamedTuple):
    """Where a batch's rows are named, as offsets into `pairs` and `negatives`."""

    size: int
    pairs: int
    negatives: int
    next_pairs: int  # to prefetch
    next_negatives: int


@register_jitable
def sgd_steps(
    model: np.ndarray,
    pairs: np.ndarray,
    negatives: np.ndarray,
    masked: np.ndarray,
    step: Step,
    scratch: np.ndarray,
    shape: Shape,
) -> tuple[float, int]:
    """Take a step for each pair. Returns a sum of losses, and the number of samples in it.

    model      (rows, width) the bits of float16, updated in place
    pairs      (n,) source and target rows, as `alias.draw` gives them
    negatives  (ceil(n / sharing) * K,) the same, of which only the targets count
    masked     (n, K) the negatives that a sample must not use, or (0, K)
    """
    k, loss, measured = len(shape.negatives), 0.0, 0
    for first in range(0, len(pairs), BATCH):
        size, group = min(BATCH, len(pairs) - first), first // step.sharing * k
        next_first = min(first + BATCH, len(pairs) - size)
        batch = _Batch(size, first, group, next_first, min(group + k, len(negatives) - k))
        _score(model, pairs, negatives, batch, scratch, shape)
        if first % _LOSS_EVERY == 0:
            loss += _loss(size, scratch, shape)
            measured += size
        _errors(step.rate, scratch, shape)
        for b in range(size if len(masked) else 0):
            for n in range(k):
                if masked[first + b, n]:
                    scratch[_error_at(n, shape) + b] = 0
        for column in range(0, _width(shape), len(shape.strip) * LANES):
            _negatives_gradients(model, pairs, negatives, batch, column, scratch, shape)
            _update_pairs(model, pairs, negatives, batch, column, step, scratch, shape)
            _update_negatives(model, negatives, batch, column, step, scratch, shape)
    return loss, measured


@_inline
def source_of(pairs: np.ndarray, at: int) -> int:
    return int(np.intp(np.uint32(item(pairs, at))))


@_inline
def target_of(pairs: np.ndarray, at: int) -> int:
    return int(np.intp(item(pairs, at) >> np.uint64(32)))


# The scratch has three parts: the batch's dot products lane by lane, its errors times the rate,
# and a strip of each negative's gradient. In the first two, n = K stands for the true target.


@_inline
def _dots_at(n: int) -> int:
    return n * BATCH * LANES


@_inline
def _error_at(n: int, shape: Shape) -> int:
    return _dots_at(len(shape.negatives) + 1) + n * BATCH


@_inline
def _gradient_at(n: int, shape: Shape) -> int:
    return _error_at(len(shape.negatives) + 1, shape) + n * len(shape.strip) * LANES


@_inline
def _width(shape: Shape) -> int:
    return len(shape.tiles) * len(shape.vectors) * LANES


@_inline
def _prefetch_tile(model: np.ndarray, offset: int, vectors: Sized) -> None:
    for vector in range(0, len(vectors), _VECTORS_IN_A_LINE):
        prefetch(model, offset + vector * LANES)


@_inline
def _score(
    model: np.ndarray,
    pairs: np.ndarray,
    negatives: np.ndarray,
    batch: _Batch,
    scratch: np.ndarray,
    shape: Shape,
) -> None:
    """Each source's dot products with the negatives and with its target."""
    k, width, vectors = len(shape.negatives), _width(shape), shape.vectors
    tile, held = len(vectors) * LANES, registers(shape.negatives, vectors)
    for column in range(0, width, tile):
        for n in range(k):
            row = target_of(negatives, batch.negatives + n)
            store(held, n * tile, load(model, row * width + column, vectors))
        for b in range(batch.size):
            _prefetch_tile(model, source_of(pairs, batch.next_pairs + b) * width + column, vectors)
            source = load(model, source_of(pairs, batch.pairs + b) * width + column, vectors)
            target = load(model, target_of(pairs, batch.pairs + b) * width + column, vectors)
            for n in range(k + 1):
                dot = lane_dot(source, load(held, n * tile, vectors) if n < k else target)
                at = _dots_at(n) + b * LANES
                if column:
                    dot = add_scaled(dot, _ONE, load(scratch, at, _ONE_VECTOR))
                store(scratch, at, dot)


@_inline
def _loss(size: int, scratch: np.ndarray, shape: Shape) -> float:
    k, loss = len(shape.negatives), 0.0
    for n in range(k + 1):
        sign = -_ONE if n < k else _ONE
        store(scratch, _error_at(n, shape), scale(-sign, row_sums(scratch, _dots_at(n))))
        for b in range(size):
            loss += np.logaddexp(np.float32(0), item(scratch, _error_at(n, shape) + b))
    return loss


@_inline
def _errors(rate: np.float32, scratch: np.ndarray, shape: Shape) -> None:
    """rate * (label - sigmoid(score)), where the label is 1 for the target and 0 for a negative."""
    k = len(shape.negatives)
    for n in range(k + 1):
        sign, scores = -_ONE if n < k else _ONE, row_sums(scratch, _dots_at(n))
        store(scratch, _error_at(n, shape), scale(sign * rate, sigmoid(scale(-sign, scores))))


@_inline
def _negatives_gradients(
    model: np.ndarray,
    pairs: np.ndarray,
    negatives: np.ndarray,
    batch: _Batch,
    column: int,
    scratch: np.ndarray,
    shape: Shape,
) -> None:
    """For one strip of each negative, the sum over the batch of error times source."""
    width, panel, vectors = _width(shape), len(shape.panel), shape.strip
    strip, sums = len(vectors) * LANES, registers(shape.panel, vectors)
    for done in range(0, len(shape.negatives), panel):
        source = load(model, source_of(pairs, batch.pairs) * width + column, vectors)
        for n in range(panel):
            row = target_of(negatives, batch.next_negatives + done + n)
            _prefetch_tile(model, row * width + column, vectors)
            store(sums, n * strip, scale(item(scratch, _error_at(done + n, shape)), source))
        for b in range(1, batch.size):
            source = load(model, source_of(pairs, batch.pairs + b) * width + column, vectors)
            for n in range(panel):
                error = item(scratch, _error_at(done + n, shape) + b)
                store(sums, n * strip, add_scaled(load(sums, n * strip, vectors), error, source))
        for n in range(panel):
            store(scratch, _gradient_at(done + n, shape), load(sums, n * strip, vectors))


@_inline
def _update_pairs(
    model: np.ndarray,
    pairs: np.ndarray,
    negatives: np.ndarray,
    batch: _Batch,
    column: int,
    step: Step,
    scratch: np.ndarray,
    shape: Shape,
) -> None:
    """Move one strip of each sample's target and source."""
    k, width, vectors = len(shape.negatives), _width(shape), shape.strip
    strip, held = len(vectors) * LANES, registers(shape.negatives, vectors)
    source_keep = _ONE - step.rate * step.decay
    target_keep = _ONE - step.target_share * step.rate * step.decay
    for n in range(k):
        row = target_of(negatives, batch.negatives + n)
        store(held, n * strip, load(model, row * width + column, vectors))
    for b in range(batch.size):
        _prefetch_tile(model, target_of(pairs, batch.next_pairs + b) * width + column, vectors)
        source_at = source_of(pairs, batch.pairs + b) * width + column
        target_at = target_of(pairs, batch.pairs + b) * width + column
        source, target = load(model, source_at, vectors), load(model, target_at, vectors)
        error = item(scratch, _error_at(k, shape) + b)
        moved = add_scaled(scale(target_keep, target), step.target_share * error, source)
        store(model, target_at, moved)
        moved = add_scaled(scale(source_keep, source), error, target)
        for n in range(k):
            error = item(scratch, _error_at(n, shape) + b)
            moved = add_scaled(moved, error, load(held, n * strip, vectors))
        store(model, source_at, moved)


@_inline
def _update_negatives(
    model: np.ndarray,
    negatives: np.ndarray,
    batch: _Batch,
    column: int,
    step: Step,
    scratch: np.ndarray,
    shape: Shape,
) -> None:
    for n in range(len(shape.negatives)):
        at = target_of(negatives, batch.negatives + n) * _width(shape) + column
        gradient = load(scratch, _gradient_at(n, shape), shape.strip)
        store(model, at, add_scaled(load(model, at, shape.strip), step.target_share, gradient))
