"""Rows as small integers, for storing and sending them.

A *quantized row* has one signed integer for each dimension, and then one for its binary exponent.
Rows travel as int8, and the model rests as int16 between rounds.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.jit import jit

# The last exponents are those of overflow, which must stay visible.
_BOUND = np.array([*2.0 ** (np.clip(np.arange(251), 32, None) - 126), *[np.nan] * 5], np.float32)


def empty_quantized(rows: int, dim: int, kind: Any = np.int8) -> np.ndarray:
    return np.empty((rows, dim + 1), kind)


@register_jitable
def scale_of(quantized: np.ndarray) -> np.float32:
    """What one unit of a quantized row stands for."""
    return _BOUND[np.uint8(quantized[-1])] / np.float32(np.iinfo(quantized.dtype).max)


@register_jitable
def quantize_row(row: np.ndarray, out: np.ndarray) -> None:
    largest = np.int32(0)
    for column in range(len(out) - 1):
        largest = max(largest, np.int32(np.float32(row[column]).view(np.int32) & 0x7FFFFFFF))
    out[-1] = largest >> 23
    factor = np.float32(1) / scale_of(out)
    for column in range(len(out) - 1):
        out[column] = np.int32(np.rint(row[column] * factor))


@jit
def quantize_into(rows: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        quantize_row(rows[at], out[at])


def quantize(rows: np.ndarray, kind: Any = np.int8, dim: int | None = None) -> np.ndarray:
    """The first `dim` columns, or all."""
    out = empty_quantized(len(rows), dim or rows.shape[1], kind)
    quantize_into(rows, out)
    return out


@jit
def dequantize_into(quantized: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(quantized)):
        integers, row, scale = quantized[at], out[at], scale_of(quantized[at])
        for column in range(len(integers) - 1):
            row[column] = scale * np.float32(integers[column])


def dequantize(quantized: np.ndarray) -> np.ndarray:
    rows = np.empty((len(quantized), quantized.shape[1] - 1), np.float32)
    dequantize_into(np.ascontiguousarray(quantized), rows)
    return rows


def is_zero(quantized: np.ndarray) -> np.ndarray:
    return quantized[:, -1] == 0


@jit
def quantize_deltas(rows: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    """How far the rows have moved from the quantized rows that they started as.

    A delta is measured from the rounded row, so rounding errors do not build up over rounds.
    """
    delta = np.empty(start.shape[1] - 1, np.float32)
    for at in range(len(start)):
        integers, row, scale = start[at], rows[at], scale_of(start[at])
        for column in range(len(delta)):
            delta[column] = row[column] - scale * np.float32(integers[column])
        quantize_row(delta, out[at])
