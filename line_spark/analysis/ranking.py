"""Exact top-k by inner product."""

from collections.abc import Iterator

import numpy as np

_SCORES_AT_ONCE = 2**24


def scored_blocks(
    queries: np.ndarray, targets: np.ndarray, masked: tuple[np.ndarray, np.ndarray]
) -> Iterator[tuple[int, np.ndarray]]:
    """The first query of each block, and its scores; -inf for masked (query, target) pairs."""
    size = max(1, _SCORES_AT_ONCE // max(1, len(targets)))
    for first in range(0, len(queries), size):
        scores = queries[first : first + size] @ targets.T
        mine = (masked[0] >= first) & (masked[0] < first + size)
        scores[masked[0][mine] - first, masked[1][mine]] = -np.inf
        yield first, scores


def top(scores: np.ndarray, k: int) -> np.ndarray:
    """The columns of each row's k best scores, best first."""
    k = min(k, scores.shape[1])
    best = np.argpartition(scores, -k, axis=1)[:, -k:]
    return np.take_along_axis(
        best, np.argsort(-np.take_along_axis(scores, best, 1), kind="stable"), 1
    )
