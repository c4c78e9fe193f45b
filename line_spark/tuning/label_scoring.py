"""Scoring trials by how well their vectors predict the vertices' labels."""

from typing import Any

import numpy as np
import pandas as pd

from line_spark.analysis.classification import LabelMatrix, best_guesses, predict, shares_below
from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.labels import read_labels
from line_spark.analysis.link_sample import text_keys
from line_spark.analysis.measures import Ratio
from line_spark.errors import InputError
from line_spark.tuning.gains import Score

_FOLDS = 3
_FEWEST_VERTICES, _FEWEST_POSITIVES = 60, 20  # in both halves together


class LabelScoring:
    """Micro-F1 of a logistic regression or, with two classes, ROC-AUC, as one may be rare.

    One half of the vertices is cross-validated to choose. A fit on all of it predicts the other.
    """

    column = "vector"

    def __init__(self, labels: Any, first: Embeddings, side: str | None, most: int) -> None:
        """`first` is any trial's version."""
        by_row = read_labels(first, labels, side)
        rows = np.random.default_rng(0).permutation(sorted(by_row))[:most]
        # Vertices are dealt out in turn, so that each half and each fold has its share of a label.
        rows = np.array(sorted(rows.tolist(), key=lambda row: min(by_row[row])))
        self._labels = LabelMatrix.of([by_row[row] for row in rows.tolist()])
        _require_enough(self._labels)
        self._keys = _keys_of(first)[rows]
        self._chooses = np.arange(len(rows)) % 2 == 0
        self.measure = "Micro-F1" if self._labels.positive is None else "ROC-AUC"
        self.held_out = f"half of {len(rows):,} labelled vertices"

    def score(self, model: Embeddings, confirming: bool) -> Score:
        vectors, truth, chooses = self._vectors(model), self._labels.truth, self._chooses
        if confirming:
            return self._measured(predict(vectors, truth, chooses), truth[~chooses])
        vectors, truth = vectors[chooses], truth[chooses]
        scores, folds = np.empty(truth.shape), np.arange(len(truth)) % _FOLDS
        for fold in range(_FOLDS):
            scores[folds == fold] = predict(vectors, truth, folds != fold)
        return self._measured(scores, truth)

    def _vectors(self, model: Embeddings) -> np.ndarray:
        """Zeros for a vertex that this version lacks, as when a half-life leaves it no weight."""
        rows = pd.Index(_keys_of(model)).get_indexer(self._keys)
        vectors = model.column("vector", rows=np.maximum(rows, 0)) * (rows >= 0)[:, None]
        return vectors / np.sqrt(model.version.squared_length)

    def _measured(self, scores: np.ndarray, truth: np.ndarray) -> Score:
        if (positive := self._labels.positive) is not None:
            return roc_auc(scores[:, positive], truth[:, positive])
        micro_f1 = Ratio((best_guesses(scores, truth) & truth).sum(axis=1), truth.sum(axis=1))
        return Score(micro_f1.value, micro_f1.influences)


def roc_auc(scores: np.ndarray, truth: np.ndarray) -> Score:
    """With DeLong's influences."""
    positives, negatives = scores[truth], scores[~truth]
    right = np.empty(len(truth))  # the share of each vertex's pairs that are in the right order
    right[truth] = shares_below(positives, np.sort(negatives))
    right[~truth] = 1 - shares_below(negatives, np.sort(positives))
    value = float(right[truth].mean())
    return Score(value, (right - value) / np.where(truth, truth.mean(), 1 - truth.mean()))


def _keys_of(model: Embeddings) -> np.ndarray:
    return text_keys(model.vertices["id"], model.sides)


def _require_enough(labels: LabelMatrix) -> None:
    if len(labels.truth) < _FEWEST_VERTICES:
        raise InputError(
            f"Only {len(labels.truth)} labelled vertices can be scored, and it takes "
            f"{_FEWEST_VERTICES} to compare settings."
        )
    rare = labels.positive
    if rare is not None and (count := labels.truth[:, rare].sum()) < _FEWEST_POSITIVES:
        raise InputError(
            f"Only {count} of the {len(labels.truth):,} scored vertices have the label "
            f"{labels.names[rare]!r}, and it takes {_FEWEST_POSITIVES} to compare settings. "
            "Give more of them, or raise --max-labelled."
        )
