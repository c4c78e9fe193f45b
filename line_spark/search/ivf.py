"""The coarse quantizer of an inverted file, and how many of its lists a search must probe."""

import math
from dataclasses import dataclass

import numpy as np

from line_spark.search.scan import Best, serial_faiss
from line_spark.store.tables import row_groups

_MOST_LISTS, _POINTS_A_LIST, _ITERATIONS = 8192, 32, 8
_ROWS_AT_ONCE = 2048
_STANDARD_ERRORS = 2  # of the sample's recall, by which tuning overshoots its target


def list_count(candidates: int) -> int:
    """So that choosing lists and scanning them cost about the same."""
    return min(_MOST_LISTS, math.isqrt(candidates))


def training_rows(candidates: int) -> int:
    return min(candidates, _POINTS_A_LIST * list_count(candidates))


@dataclass(frozen=True)
class Quantizer:
    centroids: np.ndarray  # [lists, width]
    # A candidate's list is the one with the highest weights . candidate + bias.
    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def train(cls, candidates: np.ndarray, queries: np.ndarray, lists: int) -> "Quantizer":
        """k-means in which candidates are near if the queries give them similar scores.

        Plain distances would weigh the popularity term of a link vector like any other column,
        whatever its part in a score.
        """
        import faiss

        moments = queries.T.astype(float) @ queries / len(queries)
        variances, axes = np.linalg.eigh(moments)
        scales = np.sqrt(np.maximum(variances / variances.max(), 1e-8))
        metric, mean = axes * scales, candidates.mean(axis=0)
        points = (candidates - mean) @ metric.astype(np.float32)
        k_means = faiss.Kmeans(
            points.shape[1], lists, niter=_ITERATIONS, min_points_per_centroid=1, seed=1
        )
        k_means.train(points)
        centres = np.array(k_means.centroids, float)
        weights = centres @ metric.T
        biases = -(weights @ mean) - (centres**2).sum(axis=1) / 2
        arrays = centres / scales @ axes.T + mean, weights, biases
        return cls(*(array.astype(np.float32) for array in arrays))

    def assign(self, candidates: np.ndarray) -> np.ndarray:
        lists = np.empty(len(candidates), np.int32)
        for rows in row_groups(len(candidates), _ROWS_AT_ONCE):
            scores = candidates[rows] @ self.weights.T
            lists[rows] = np.add(scores, self.biases, out=scores).argmax(axis=1)
        return lists

    @serial_faiss()
    def probes(self, queries: np.ndarray, count: int) -> np.ndarray:
        """For each query, the lists whose centroids score best, best first."""
        import faiss

        probes = np.empty((len(queries), count), np.int16)
        for rows in row_groups(len(queries), _ROWS_AT_ONCE):
            probes[rows] = faiss.kmax(queries[rows] @ self.centroids.T, count)[1]
        return probes

    def probes_needed(self, queries: np.ndarray, truth: Best, recall: float) -> int:
        """The fewest with which these queries find this share of their true best, and a margin."""
        count, present = len(self.centroids), truth.scores > -np.inf
        if not present.any():
            return count
        turns = np.argsort(self.probes(queries, count), axis=1)
        turns = np.take_along_axis(turns, truth.lists[np.where(present, truth.found, 0)], 1)
        wanted = present.sum(axis=1)
        for probes in np.unique(turns[present]) + 1:
            shares = ((turns < probes) & present).sum(axis=1)[wanted > 0] / wanted[wanted > 0]
            if shares.mean() - _STANDARD_ERRORS * shares.std() / len(shares) ** 0.5 >= recall:
                break
        return int(probes)


def recall_of(scores: np.ndarray, true_scores: np.ndarray) -> float:
    """The mean share of the true best that was found. A tie with the last of them counts."""
    wanted = (true_scores > -np.inf).sum(axis=1)
    scores, true_scores, wanted = (each[wanted > 0] for each in (scores, true_scores, wanted))
    last = true_scores[np.arange(len(wanted)), wanted - 1, None]
    found = (scores >= last - 2e-6 * np.maximum(1, np.abs(last))).sum(axis=1)
    return float(np.mean(np.minimum(found / wanted, 1))) if len(wanted) else 1.0
