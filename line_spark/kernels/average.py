"""The merge rule: how the deltas that several replicas made to one row are combined."""

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.jit import jit
from line_spark.kernels.quantize import quantize_row, scale_of
from line_spark.kernels.simd import rounded_for, to_float

_ROWS_AT_ONCE = 64  # so that their sums stay in the cache


@register_jitable
def merge_factor(sum_of_squares: np.float32, square_of_sum: np.float32) -> np.float32:
    """A row moves by sum(d) times this, given sum(|d|^2) and |sum(d)|^2 of its deltas d.

    That is the mean of deltas that agree, and the sum of deltas that do not.
    """
    return sum_of_squares / square_of_sum if square_of_sum > sum_of_squares else np.float32(1)


@jit
def apply_deltas(
    rows: np.ndarray, deltas: np.ndarray, row_of: np.ndarray, indptr: np.ndarray, copies: np.ndarray
) -> None:
    """Merge every replica's deltas into the `bits` of `rows`, and quantize those to `copies`.

    Replica r sent deltas[indptr[r]:indptr[r + 1]], for the ascending rows row_of[the same].
    """
    dim = deltas.shape[1] - 1
    sums = np.empty((_ROWS_AT_ONCE, dim), np.float32)
    squares = np.empty(_ROWS_AT_ONCE, np.float32)
    next_delta = indptr[:-1].copy()
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, len(rows) - first)
        sums[:], squares[:] = 0, 0
        for replica in range(len(next_delta)):
            at = next_delta[replica]
            while at < indptr[replica + 1] and row_of[at] < first + count:
                squares[row_of[at] - first] += _add_delta(deltas[at], sums[row_of[at] - first])
                at += 1
            next_delta[replica] = at
        for offset in range(count):
            row, total, square = rows[first + offset], sums[offset], np.float32(0)
            for column in range(dim):
                square += total[column] * total[column]
            factor = merge_factor(squares[offset], square)
            for column in range(dim):
                row[column] = rounded_for(row, to_float(row[column]) + factor * total[column])
            quantize_row(row, copies[first + offset])


@register_jitable(inline="always")
def _add_delta(delta: np.ndarray, total: np.ndarray) -> np.float32:
    """Add a quantized delta to a total, and return its squared length."""
    scale, square = scale_of(delta), np.float32(0)
    for column in range(len(total)):
        value = scale * np.float32(delta[column])
        total[column] += value
        square += value * value
    return square
