"""The one way functions are compiled."""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import numba


def jit(function: Callable[..., Any]) -> Any:
    """Compile without the GIL, and cache the machine code where a folder allows it."""
    # No "nnan" or "ninf": a diverged model has to stay visible as NaN.
    compiled = numba.njit(
        nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp", "nsz"}
    )(function)
    # numba's cache fails late inside a zip, and raises at once when no folder is writable.
    if os.path.isfile(function.__code__.co_filename):
        with contextlib.suppress(RuntimeError):
            compiled.enable_caching()
    return compiled
