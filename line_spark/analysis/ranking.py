"""Exact top-k by inner product, and the measures of a ranking."""

from collections.abc import Iterable, Iterator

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


def link_measures(
    blocks: Iterable[tuple[int, np.ndarray]], held: tuple[np.ndarray, np.ndarray], k: int
) -> dict[str, float]:
    """How the held-out (query, target) pairs rank among all that is not masked.

    AUC and hits are means over pairs, each against the non-edges alone. Recall and MRR are means
    over queries, of one list with all of a query's pairs in it. Ties count half.
    """
    aucs, hits, recalls, reciprocals = [], [], [], []
    order = np.argsort(held[0], kind="stable")
    queries, targets = held[0][order], held[1][order]
    for first, block in blocks:
        for query, scores in enumerate(block, first):
            mine = targets[slice(*np.searchsorted(queries, [query, query + 1]))]
            if not len(mine):
                continue
            true = np.sort(scores[mine])[::-1]
            scores[mine] = -np.inf
            rivals = np.sort(scores[scores >= true[-1]])
            above = (
                len(rivals)
                - (np.searchsorted(rivals, true) + np.searchsorted(rivals, true, "right")) / 2
            )
            aucs += [*(1 - above / max(1, np.isfinite(scores).sum()))]
            hits += [*(above < k)]
            recalls.append(np.mean(above + np.arange(len(true)) < k))
            reciprocals.append(1 / (1 + above[0]))
    measures = {"AUC": aucs, f"hits@{k}": hits, f"recall@{k}": recalls, "MRR": reciprocals}
    return {name: float(np.mean(values)) for name, values in measures.items()}
