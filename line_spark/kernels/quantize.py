"""Rows as small integers, for sending and smoothing them, and rows as float16.

A *quantized row* has one int8 for each dimension, and then one for its binary exponent. Wherever a
kernel here takes plain rows, they may be float32 or the `bits` of float16.
"""

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.jit import jit
from line_spark.kernels.simd import bits, rounded_for, to_float

# The last exponents are those of overflow, which must stay visible.
_BOUND = np.array([*2.0 ** (np.clip(np.arange(251), 32, None) - 126), *[np.nan] * 5], np.float32)


def empty_quantized(rows: int, dim: int) -> np.ndarray:
    return np.empty((rows, dim + 1), np.int8)


@register_jitable
def scale_of(quantized: np.ndarray) -> np.float32:
    """What one unit of a quantized row stands for."""
    return _BOUND[np.uint8(quantized[-1])] / np.float32(127)


@register_jitable
def quantize_row(row: np.ndarray, out: np.ndarray) -> None:
    largest = np.int32(0)
    for column in range(len(out) - 1):
        magnitude = np.float32(to_float(row[column])).view(np.int32) & 0x7FFFFFFF
        largest = max(largest, np.int32(magnitude))
    out[-1] = largest >> 23
    factor = np.float32(1) / scale_of(out)
    for column in range(len(out) - 1):
        out[column] = np.int32(np.rint(to_float(row[column]) * factor))


@jit
def quantize_into(rows: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        quantize_row(rows[at], out[at])


def quantize(rows: np.ndarray) -> np.ndarray:
    out = empty_quantized(*rows.shape)
    quantize_into(bits(rows) if rows.dtype == np.float16 else rows, out)
    return out


@jit
def dequantize_into(quantized: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(quantized)):
        integers, row, scale = quantized[at], out[at], scale_of(quantized[at])
        for column in range(len(integers) - 1):
            row[column] = rounded_for(out, scale * np.float32(integers[column]))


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
            began = rounded_for(rows, scale * np.float32(integers[column]))
            delta[column] = to_float(row[column]) - to_float(began)
        quantize_row(delta, out[at])


def as_floats(halves: np.ndarray) -> np.ndarray:
    """Several times faster than `astype`."""
    out = np.empty(halves.shape, np.float32)
    _convert(bits(halves), out)
    return out


def as_halves(rows: np.ndarray) -> np.ndarray:
    out = np.empty(rows.shape, np.float16)
    _convert(rows, bits(out))
    return out


@jit
def _convert(rows: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(out)):
        row, converted = rows[at], out[at]
        for column in range(len(row)):
            converted[column] = rounded_for(out, to_float(row[column]))
