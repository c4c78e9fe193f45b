"""Hashes, which are also every source of randomness: a draw is the hash of a counter."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.jit import jit
from line_spark.kernels.simd import rounded_for

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@register_jitable
def mix(value: Any) -> Any:
    """SplitMix64, of a uint64 array or, in compiled code, of one uint64.

    Stores are laid out by this hash, so changing it changes their format.
    """
    value = value + GOLDEN
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def hashed(*columns: Any) -> np.ndarray:
    """The hash of each row of some integer columns; a scalar stands for a constant column."""
    result = np.zeros(1, np.uint64)
    for column in columns:
        result = mix(result ^ np.asarray(column).astype(np.uint64))
    return result


def hash_buckets(keys: np.ndarray, count: int) -> np.ndarray:
    """For each key, one of `count` buckets."""
    return (hashed(keys) % np.uint64(count)).astype(np.int32)


def stream(*names: int) -> np.uint64:
    """The key of the random stream with these names."""
    return np.uint64(_chain(np.array(names, np.uint64)))


@jit
def _chain(names: np.ndarray) -> np.uint64:
    key = np.uint64(0)
    for name in names:
        key = mix(key ^ name)
    return key


@jit
def hash_texts(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The hash of each run of bytes data[offsets[i]:offsets[i + 1]]."""
    result = np.empty(len(offsets) - 1, np.uint64)
    for text in range(len(result)):
        value = GOLDEN
        for at in range(offsets[text], offsets[text + 1]):
            value = mix(value ^ np.uint64(data[at]))
        result[text] = value
    return result


@jit
def fill_uniform(out: np.ndarray, rows: np.ndarray, dim: int, key: np.uint64) -> None:
    """LINE's random start, +-0.5/dim. Every holder of a row draws the same values for it.

    Where `rows` is negative, `out` is left alone.
    """
    step = np.float32(2.0**-32 / dim)
    for at in range(len(rows)):
        row_key = mix(key ^ np.uint64(rows[at]))
        for column in range(dim if rows[at] >= 0 else 0):
            value = np.float32(np.int32(mix(row_key + np.uint64(column)))) * step
            out[at, column] = rounded_for(out, value)
