"""Merging the copies of hot rows after each sweep, by the rule that merges shards."""

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.average import merge_factor
from line_spark.kernels.sampling import Sampler
from line_spark.kernels.simd import rounded_for, to_float


@register_jitable
def merge_copies(
    model: np.ndarray, sampler: Sampler, first: int, step: int, total: np.ndarray
) -> None:
    """For hot[first::step], move the row by its copies' deltas, and set the copies to it."""
    width = model.shape[1]
    for at in range(first, len(sampler.hot), step):
        row, copies = model[sampler.hot[at]], model[sampler.rows + at * sampler.copies :]
        squares = square_of_sum = np.float32(0)
        for column in range(width):
            total[column] = 0
        for copy in range(sampler.copies):
            for column in range(width):
                delta = to_float(copies[copy, column]) - to_float(row[column])
                total[column] += delta
                squares += delta * delta
        for column in range(width):
            square_of_sum += total[column] * total[column]
        factor = merge_factor(squares, square_of_sum)
        for column in range(width):
            row[column] = rounded_for(row, to_float(row[column]) + factor * total[column])
        for copy in range(sampler.copies):
            for column in range(width):
                copies[copy, column] = row[column]
