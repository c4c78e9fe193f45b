"""The one way functions are compiled."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile


def jit(function: Callable[..., Any], **options: bool) -> Any:
    """Compile without the GIL, and cache the machine code where a folder allows it."""
    # No "nnan" or "ninf": a diverged model has to stay visible as NaN.
    fastmath = {"contract", "reassoc", "arcp", "nsz"}
    njit: Any = numba.njit
    compiled = njit(nogil=True, error_model="numpy", fastmath=fastmath, **options)(function)
    # numba's cache fails late inside a zip, and raises at once when no folder is writable.
    if os.path.isfile(function.__code__.co_filename):
        with contextlib.suppress(RuntimeError):
            compiled._cache = _KernelCache(function)
    return compiled


def jit_without_allocation(function: Callable[..., Any]) -> Any:
    """For many threads on the same arrays, which would queue to count references to them."""
    return jit(function, _nrt=False)


class _KernelCache(FunctionCache):
    """numba's cache, with two gaps closed.

    numba checks only the function's own file for changes, so it would keep the old code of a
    callee. And it numbers a function's signatures without a lock, so two workers that compile
    at once could swap their files.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = _digest_of_folder(Path(function.__code__.co_filename).parent)
        self._cache_file = _FilePerSignature(self.cache_path, self._impl.filename_base, sources)


class _FilePerSignature:
    def __init__(self, folder: str, function_name: str, sources: str) -> None:
        self.folder, self.function_name, self.sources = folder, function_name, sources

    def load(self, key: Any) -> Any:
        return self._file(key).load(key)

    def save(self, key: Any, code: Any) -> None:
        self._file(key).save(key, code)

    def _file(self, key: Any) -> IndexDataCacheFile:
        digest = hashlib.sha256(f"{self.sources}{key}".encode()).hexdigest()[:16]
        return IndexDataCacheFile(self.folder, f"{self.function_name}-{digest}", self.sources)


@functools.cache
def _digest_of_folder(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()
