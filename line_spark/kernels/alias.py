"""Alias tables of weighted pairs of rows.

A record is (threshold, source, target, other source, other target), so a draw touches one record.
"""

import numpy as np
from numba.extending import register_jitable

from line_spark.kernels.hashing import GOLDEN, mix
from line_spark.kernels.jit import jit
from line_spark.kernels.simd import item, prefetch

RECORD = 5
_RECORDS_AHEAD, _RUNS_AHEAD = 48, 8  # to prefetch
_MULTIPLIER = np.uint64(6364136223846793005)
_WAYS = 96
_WORDS_IN_LINE = 16
_HALF = np.uint64(32)
_LOW = np.uint64(0xFFFFFFFF)


def build_alias(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A (pairs, RECORD) uint32 table that draws each pair in proportion to its weight."""
    table = np.empty((len(weights), RECORD), np.uint32)
    if len(weights):
        mass = np.divide(weights, weights.mean(dtype=np.float64), dtype=np.float64)
        _pair_up(table, *(np.asarray(ends, np.int32) for ends in (sources, targets)), mass)
    return table


@jit
def _pair_up(table: np.ndarray, sources: np.ndarray, targets: np.ndarray, mass: np.ndarray) -> None:
    """Top up each light record from a heavy one, in one sweep with no work lists."""
    for at in range(len(mass)):
        table[at, 0] = _LOW
        table[at, 1] = table[at, 3] = sources[at]
        table[at, 2] = table[at, 4] = targets[at]
    heavy = 0
    for scanned in range(len(mass)):
        light = scanned
        while mass[light] < 1:
            while heavy < len(mass) and mass[heavy] < 1:
                heavy += 1
            if heavy == len(mass):
                return
            table[light, 0] = np.uint32(max(mass[light], 0.0) * 2.0**32)
            table[light, 3] = table[heavy, 1]
            table[light, 4] = table[heavy, 2]
            mass[heavy] -= 1 - mass[light]
            if heavy > scanned:
                break
            light = heavy


@register_jitable
def draw(table: np.ndarray, key: np.uint64, run: int, out: np.ndarray) -> None:
    """Fill `out` with draws from the stream `key`, each as source + (target << 32).

    Records are visited `run` at a time, from random starts. A run mostly has one source, whose row
    then stays in the cache; its draws are placed _WAYS apart so that they meet different negatives.
    """
    size = np.uint64(len(table))
    counter, distance = key, np.uint64(_RECORDS_AHEAD if run == 1 else _RUNS_AHEAD) * GOLDEN
    for first in range(0, len(out), run * _WAYS):
        for way in range(first, min(first + _WAYS, len(out))):
            counter += GOLDEN
            point = mix(counter)
            ahead = np.intp(_scaled(mix(counter + distance), size)) * RECORD
            for word in range(0, run * RECORD + _WORDS_IN_LINE - 1, _WORDS_IN_LINE):
                prefetch(table, ahead + word)
            record, coin = int(np.intp(_scaled(point, size))), mix(point)
            for at in range(way, min(first + run * _WAYS, len(out)), _WAYS):
                coin = coin * _MULTIPLIER + GOLDEN
                word = record * RECORD
                word += 1 + 2 * (coin >> _HALF >= item(table, word))
                source, target = np.uint64(item(table, word)), np.uint64(item(table, word + 1))
                out[np.uint64(at)] = source | target << _HALF
                record = record + 1 if record + 1 < len(table) else 0


@register_jitable
def _scaled(point: np.uint64, size: np.uint64) -> np.uint64:
    """floor(point * size / 2**64)."""
    return ((point >> _HALF) * size + ((point & _LOW) * size >> _HALF)) >> _HALF
