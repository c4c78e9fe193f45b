"""The SGD kernel of the link model: a sampled softmax over cosines.

BATCH samples share their negatives, so their scores are one matrix product. Only a few negatives
get much of a sample's softmax, so its gradient uses LANES of them, drawn by their shares.

Rows stand for directions. Each is brought to length one when it is read, and moves along the sphere.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.sgd import Sized, Step, source_of, target_of
from line_spark.kernels.simd import (
    LANES,
    add_scaled,
    aligned_zeros,
    are_less,
    has_wide_registers,
    item,
    lane_dot,
    lane_sum,
    load,
    prefetch,
    registers,
    scale,
    store,
    tiling,
)

BATCH = 256
_LOSS_EVERY = 16 * BATCH
_PANEL = (0,) * 4  # samples whose scores are summed side by side, in registers
_AHEAD = 8  # rows, to prefetch
_HALVES_IN_A_LINE = 32  # of the cache
_VECTOR = (0,)
_ONE, _TINY = np.float32(1), np.float32(1e-20)
_GOLDEN = np.float32(0.618034)
_inline = register_jitable(inline="always")

Tile = Any


class Softmax(NamedTuple):
    sharpness: np.float32  # one over the temperature
    boost: np.float32  # how many of all the candidates one negative stands for
    rates: np.ndarray  # for each row, a factor on the learning rate
    # Sizes in vectors, as in `sgd.Shape`.
    row: Sized
    negatives: Sized
    strip: Sized  # of the scores, summed at a time; any number gives the same result


def softmax_for(
    width: int, negatives: int, temperature: float, candidates: int, rates: np.ndarray
) -> Softmax:
    """`negatives` must be a width that `padded` gives."""
    strip = tiling(negatives)[1] if has_wide_registers() else 1
    sizes = ((0,) * size for size in (width // LANES, negatives // LANES, strip))
    return Softmax(np.float32(1 / temperature), np.float32(candidates / negatives), rates, *sizes)


class _Scratch(NamedTuple):
    """Flat matrices. The rows of the first four have length one."""

    sources: np.ndarray  # (BATCH, width)
    targets: np.ndarray
    negatives: np.ndarray  # (K, width)
    transposed: np.ndarray  # the negatives again: for each strip of them, (width, strip)
    scores: np.ndarray  # (BATCH, K)
    gradients: np.ndarray  # (K, width): of the negatives
    shares: np.ndarray  # (LANES,): of one sample's drawn negatives
    drawn: np.ndarray  # (LANES,): which they are
    negative_rows: np.ndarray  # (K,)


def scratch_for(width: int, negatives: int) -> np.ndarray:
    size = (2 * BATCH + 3 * negatives) * width + (BATCH + 1) * negatives + 2 * LANES
    return aligned_zeros(1, size)[0]


@_inline
def _cut(scratch: np.ndarray, width: int, k: int) -> _Scratch:
    sources, rest = scratch, scratch[BATCH * width :]
    targets, rest = rest, rest[BATCH * width :]
    negatives, rest = rest, rest[k * width :]
    transposed, rest = rest, rest[k * width :]
    scores, rest = rest, rest[BATCH * k :]
    gradients, rest = rest[: k * width], rest[k * width :]
    shares, drawn, rows = rest, rest[LANES:], rest[2 * LANES :].view(np.int32)
    return _Scratch(sources, targets, negatives, transposed, scores, gradients, shares, drawn, rows)


@register_jitable
def softmax_steps(
    model: np.ndarray,
    pairs: np.ndarray,
    negatives: np.ndarray,
    _masked: np.ndarray,
    step: Step,
    scratch: np.ndarray,
    softmax: Softmax,
) -> tuple[float, int]:
    """As `sgd_steps`, with one set of negatives for each BATCH of pairs, and no masks."""
    row, k = softmax.row, len(softmax.negatives) * LANES
    width = len(row) * LANES
    own, loss, measured = _cut(scratch, width, k), 0.0, 0
    for first in range(0, len(pairs), BATCH):
        batch, rivals = pairs[first : first + BATCH], negatives[first // BATCH * k :][:k]
        _gather(model, batch, rivals, own, softmax)
        _score(len(batch), own, softmax)
        for b in range(len(batch)):
            source, target = load(own.sources, b * width, row), load(own.targets, b * width, row)
            error = _draw_negatives(batch, b, lane_sum(lane_dot(source, target)), own, softmax)
            if first % _LOSS_EVERY == 0:
                loss, measured = loss - np.log(max(_ONE - error, np.float32(1e-7))), measured + 1
            gradient = scale(error, target)
            for lane in range(LANES):
                at = (np.int32(item(own.drawn, lane)) * LANES + lane) * width
                share = item(own.shares, lane)
                gradient = add_scaled(gradient, -share, load(own.negatives, at, row))
                store(own.gradients, at, add_scaled(load(own.gradients, at, row), -share, source))
            _move(model, source_of(batch, b), step.rate, gradient, softmax)
            if step.target_share:
                _move(model, target_of(batch, b), step.rate * error, source, softmax)
        for n in range(k if step.target_share else 0):
            _move(
                model, target_of(rivals, n), step.rate, load(own.gradients, n * width, row), softmax
            )
    return loss, measured


@register_jitable
def _gather(
    model: np.ndarray, batch: np.ndarray, rivals: np.ndarray, own: _Scratch, softmax: Softmax
) -> None:
    row, width, strip = softmax.row, len(softmax.row) * LANES, len(softmax.strip) * LANES
    for b in range(len(batch)):
        _prefetch_row(model, source_of(batch, min(b + _AHEAD, len(batch) - 1)), width)
        _prefetch_row(model, target_of(batch, min(b + _AHEAD, len(batch) - 1)), width)
        store(own.sources, b * width, _unit(load(model, source_of(batch, b) * width, row)))
        store(own.targets, b * width, _unit(load(model, target_of(batch, b) * width, row)))
    for n in range(len(rivals)):
        _prefetch_row(model, target_of(rivals, min(n + _AHEAD, len(rivals) - 1)), width)
        own.negative_rows[n] = target_of(rivals, n)
        store(own.negatives, n * width, _unit(load(model, target_of(rivals, n) * width, row)))
        out = own.transposed[n // strip * strip * width + n % strip :]
        for column in range(width):
            out[column * strip] = item(own.negatives, n * width + column)
    for at in range(len(own.gradients)):
        own.gradients[at] = 0


@_inline
def _prefetch_row(model: np.ndarray, row: int, width: int) -> None:
    for column in range(0, width, _HALVES_IN_A_LINE):
        prefetch(model, row * width + column)


@_inline
def _unit(row: Tile) -> Tile:
    return scale(_ONE / np.sqrt(lane_sum(lane_dot(row, row)) + _TINY), row)


@register_jitable
def _score(samples: int, own: _Scratch, softmax: Softmax) -> None:
    """scores = sources @ negatives.T. BLAS would add in an order that depends on the processor."""
    vectors, width, k = softmax.strip, len(softmax.row) * LANES, len(softmax.negatives) * LANES
    strip, sums = len(vectors) * LANES, registers(_PANEL, vectors)
    for n in range(0, k, strip):
        for first in range(0, samples, len(_PANEL)):
            factors = load(own.transposed, n * width, vectors)
            for b in range(len(_PANEL)):
                store(sums, b * strip, scale(item(own.sources, (first + b) * width), factors))
            for column in range(1, width):
                factors = load(own.transposed, n * width + column * strip, vectors)
                for b in range(len(_PANEL)):
                    value = item(own.sources, (first + b) * width + column)
                    store(
                        sums, b * strip, add_scaled(load(sums, b * strip, vectors), value, factors)
                    )
            for b in range(len(_PANEL)):
                store(own.scores, (first + b) * k + n, load(sums, b * strip, vectors))


@_inline
def _exp(x: np.float32) -> np.float32:
    """As exp(x / 64) ** 64, which LLVM can vectorize. It is within 0.3% from -20 to 20."""
    x *= np.float32(1 / 64)
    power = np.float32(1 / 6) + x * np.float32(1 / 24)
    power = _ONE + x * (_ONE + x * (np.float32(1 / 2) + x * power))
    for _ in range(6):
        power *= power
    return power


@_inline
def _draw_negatives(
    batch: np.ndarray, b: int, cosine: np.float32, own: _Scratch, softmax: Softmax
) -> np.float32:
    """Of the negatives in each lane, draw one to take the softmax share of them all.

    Returns the share of all lanes. A negative that is the sample's own source or target gets none.
    """
    k = len(softmax.negatives) * LANES
    source, target = np.int32(source_of(batch, b)), np.int32(target_of(batch, b))
    weights = own.scores[b * k :]
    for n in range(k):
        is_rival = (own.negative_rows[n] != source) & (own.negative_rows[n] != target)
        weights[n] = _exp(softmax.sharpness * weights[n]) * np.float32(is_rival)
    sums = load(weights, 0, _VECTOR)
    for n in range(LANES, k, LANES):
        sums = add_scaled(sums, _ONE, load(weights, n, _VECTOR))
        store(weights, n, sums)
    # The negatives come in a random order, so evenly spread points do for random ones.
    turns = np.float32(b + 1) * _GOLDEN
    points, drawn = scale(turns - np.floor(turns), sums), are_less(sums, sums)  # zeros
    for n in range(0, k - LANES, LANES):
        drawn = add_scaled(drawn, _ONE, are_less(load(weights, n, _VECTOR), points))
    total = lane_sum(sums)
    factor = _ONE / (total + _exp(softmax.sharpness * cosine) / softmax.boost)
    store(own.drawn, 0, drawn)
    store(own.shares, 0, scale(factor, sums))
    return total * factor


@_inline
def _move(model: np.ndarray, row: int, rate: np.float32, gradient: Tile, softmax: Softmax) -> None:
    """Add to a row's direction the part of the gradient that lies across it."""
    at, rate = row * len(softmax.row) * LANES, rate * item(softmax.rates, row)
    before = load(model, at, softmax.row)
    inverse = _ONE / (lane_sum(lane_dot(before, before)) + _TINY)
    keep = np.sqrt(inverse) - rate * lane_sum(lane_dot(before, gradient)) * inverse
    store(model, at, add_scaled(scale(keep, before), rate, gradient))
