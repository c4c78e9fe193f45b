"""Counters that compiled threads share, so that they can wait for each other without the GIL."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import register_jitable

from line_spark.kernels.simd import Lowered, address_of, intrinsic

_APART = 16  # words, so that no two counters share a pair of cache lines
_SPINS, _YIELDS = 2_000, 20_000  # looks at a counter before giving way, and before sleeping
_SLEEP_MICROSECONDS = 50


def new_counters(count: int) -> np.ndarray:
    return np.zeros((count, _APART), np.int64)


@register_jitable
def increment(counters: np.ndarray, index: int) -> int:
    """Returns the value before. Whoever sees the new value also sees this thread's earlier writes."""
    return _fetch_and_add(counters, index * _APART)


@register_jitable
def wait_for(counters: np.ndarray, index: int, least: int) -> None:
    """Most waits are microseconds. A long one gives the core away, in case cores are too few."""
    looks = 0
    while _load(counters, index * _APART) < least:
        looks += 1
        if looks > _YIELDS:
            _usleep(_SLEEP_MICROSECONDS)
        elif looks > _SPINS:
            _sched_yield()


_usleep: Any = types.ExternalFunction("usleep", types.int32(types.uint32))
_sched_yield: Any = types.ExternalFunction("sched_yield", types.int32())


@intrinsic
def _fetch_and_add(_: Any, array: Any, offset: Any) -> Lowered:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, signature, args)
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "acq_rel")

    return types.int64(array, offset), lower


@intrinsic
def _load(_: Any, array: Any, offset: Any) -> Lowered:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, signature, args), "acquire", 8)

    return types.int64(array, offset), lower
