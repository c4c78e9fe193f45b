"""The form in which rows travel, and the rule that merges shards' changes to them.

A *code* is a row as one signed integer a dimension, then one for its binary exponent. Shared rows
travel in 8 bits, and a change is measured from the rounded row that the shard was given, so those
errors do not build up. The model itself rests in 16 bits between rounds.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.jit import jit

FINE = np.int16
# The last exponents are those of overflow, which must stay visible.
_BOUND = np.array([*2.0 ** (np.clip(np.arange(251), 32, None) - 126), *[np.nan] * 5], np.float32)
_BLOCK = 64  # rows merged at a time, so that their sums stay in the cache


def empty_codes(rows: int, dim: int, kind: Any = np.int8) -> np.ndarray:
    return np.empty((rows, dim + 1), kind)


@register_jitable
def unit_of(code: np.ndarray) -> np.float32:
    return _BOUND[np.uint8(code[-1])] / np.float32(np.iinfo(code.dtype).max)


@register_jitable
def _encode_row(row: np.ndarray, code: np.ndarray) -> None:
    largest = np.int32(0)
    for column in range(len(code) - 1):
        largest = max(largest, np.int32(np.float32(row[column]).view(np.int32) & 0x7FFFFFFF))
    code[-1] = largest >> 23
    factor = np.float32(1) / unit_of(code)
    for column in range(len(code) - 1):
        code[column] = np.int32(np.rint(row[column] * factor))


@jit
def encode(rows: np.ndarray, codes: np.ndarray) -> None:
    for at in range(len(codes)):
        _encode_row(rows[at], codes[at])


def encoded(rows: np.ndarray, kind: Any = np.int8, dim: int | None = None) -> np.ndarray:
    """The codes of the first `dim` columns, or of all."""
    codes = empty_codes(len(rows), dim or rows.shape[1], kind)
    encode(rows, codes)
    return codes


@jit
def decode(codes: np.ndarray, rows: np.ndarray) -> None:
    for at in range(len(codes)):
        code, row, unit = codes[at], rows[at], unit_of(codes[at])
        for column in range(len(code) - 1):
            row[column] = unit * np.float32(code[column])


def decoded(codes: np.ndarray) -> np.ndarray:
    rows = np.empty((len(codes), codes.shape[1] - 1), np.float32)
    decode(codes, rows)
    return rows


def is_zero(codes: np.ndarray) -> np.ndarray:
    return codes[:, -1] == 0


@jit
def encode_changes(rows: np.ndarray, codes: np.ndarray, changes: np.ndarray) -> None:
    """Encode how far the rows have moved from the codes that they started as."""
    change = np.empty(codes.shape[1] - 1, np.float32)
    for at in range(len(codes)):
        code, row, unit = codes[at], rows[at], unit_of(codes[at])
        for column in range(len(change)):
            change[column] = row[column] - unit * np.float32(code[column])
        _encode_row(change, changes[at])


@jit
def merge_changes(
    rows: np.ndarray, codes: np.ndarray, row_of: np.ndarray, bounds: np.ndarray, coarse: np.ndarray
) -> None:
    """Apply every holder's changes to the FINE rows, and write their new codes to `coarse`.

    Holder h sent codes[bounds[h]:bounds[h + 1]], for the ascending rows row_of[the same]. A row
    moves by sum(d) * min(1, sum(|d|^2) / |sum(d)|^2): the mean of changes that agree, and the
    sum of changes that do not.
    """
    dim = codes.shape[1] - 1
    totals, squares = np.empty((_BLOCK, dim), np.float32), np.empty(_BLOCK, np.float32)
    row, ends = np.empty(dim, np.float32), bounds[:-1].copy()
    for first in range(0, len(rows), _BLOCK):
        count = min(_BLOCK, len(rows) - first)
        totals[:], squares[:] = 0, 0
        for holder in range(len(ends)):
            at = ends[holder]
            while at < bounds[holder + 1] and row_of[at] < first + count:
                code, total, unit = codes[at], totals[row_of[at] - first], unit_of(codes[at])
                square = np.float32(0)
                for column in range(dim):
                    change = unit * np.float32(code[column])
                    total[column] += change
                    square += change * change
                squares[row_of[at] - first] += square
                at += 1
            ends[holder] = at
        for offset in range(count):
            fine, total, square = rows[first + offset], totals[offset], np.float32(0)
            for column in range(dim):
                square += total[column] * total[column]
            factor = squares[offset] / square if square > squares[offset] else np.float32(1)
            unit = unit_of(fine)
            for column in range(dim):
                row[column] = unit * np.float32(fine[column]) + factor * total[column]
            _encode_row(row, fine)
            _encode_row(row, coarse[first + offset])
