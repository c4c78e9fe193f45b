"""The form in which shared rows travel, and the rule that merges shards' changes to them.

A *code* is a row as one signed byte a dimension, then one byte for its binary exponent. Only the
travelling copies are rounded: the merged model stays float32, and a change is measured from the
rounded row that the shard was given, so errors do not build up.
"""

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.jit import jit

_UNIT = (2.0 ** (np.clip(np.arange(256), 32, 250) - 126) / 127).astype(np.float32)
_BLOCK = 64  # rows merged at a time, so that their sums stay in the cache


def empty_codes(rows: int, dim: int) -> np.ndarray:
    return np.empty((rows, dim + 1), np.int8)


@register_jitable
def unit_of(code: np.ndarray) -> np.float32:
    return _UNIT[np.uint8(code[-1])]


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


def encoded(rows: np.ndarray) -> np.ndarray:
    codes = empty_codes(*rows.shape)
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
def encode_changes(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Codes of how far the rows have moved from the codes that they started as."""
    changes = np.empty(codes.shape, np.int8)
    change = np.empty(codes.shape[1] - 1, np.float32)
    for at in range(len(codes)):
        code, row, unit = codes[at], rows[at], unit_of(codes[at])
        for column in range(len(change)):
            change[column] = row[column] - unit * np.float32(code[column])
        _encode_row(change, changes[at])
    return changes


@jit
def merge_changes(
    rows: np.ndarray, codes: np.ndarray, row_of: np.ndarray, bounds: np.ndarray
) -> None:
    """Apply every holder's changes to the rows, and replace each change by its row's new code.

    Holder h sent codes[bounds[h]:bounds[h + 1]], for the ascending rows row_of[the same]. A row
    moves by sum(d) * min(1, sum(|d|^2) / |sum(d)|^2): the mean of changes that agree, and the
    sum of changes that do not.
    """
    dim = codes.shape[1] - 1
    totals, squares = np.empty((_BLOCK, dim), np.float32), np.empty(_BLOCK, np.float32)
    merged = np.empty((_BLOCK, dim + 1), np.int8)
    starts, ends = bounds[:-1].copy(), bounds[:-1].copy()
    for first in range(0, len(rows), _BLOCK):
        count = min(_BLOCK, len(rows) - first)
        totals[:], squares[:] = 0, 0
        for holder in range(len(starts)):
            at = starts[holder] = ends[holder]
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
            row, total, square = rows[first + offset], totals[offset], np.float32(0)
            for column in range(dim):
                square += total[column] * total[column]
            factor = squares[offset] / square if square > squares[offset] else np.float32(1)
            for column in range(dim):
                row[column] += factor * total[column]
            _encode_row(row, merged[offset])
        for holder in range(len(starts)):
            for at in range(starts[holder], ends[holder]):
                code, new = codes[at], merged[row_of[at] - first]
                for column in range(dim + 1):
                    code[column] = new[column]
