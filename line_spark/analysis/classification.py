"""Vertex classification by the LINE paper's protocol, and its measures."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from line_spark.analysis.scores import Estimate, LabelScores
from line_spark.errors import InputError

# splits x (Micro-F1, Macro-F1, ROC-AUC, average precision); NaN where a split cannot tell
SplitMeasures = np.ndarray
_SPLITS = 3


@dataclass(frozen=True)
class LabelMatrix:
    names: list[str]
    truth: np.ndarray  # vertices x labels

    @classmethod
    def of(cls, labels: Sequence[Sequence[str]]) -> "LabelMatrix":
        from sklearn.preprocessing import MultiLabelBinarizer

        binarizer = MultiLabelBinarizer()
        truth = binarizer.fit_transform(labels) > 0
        if truth.shape[1] < 2 or len(truth) < 2:
            raise InputError("Classification needs at least two labels and two labelled vertices.")
        return cls(binarizer.classes_.tolist(), truth)

    @property
    def positive(self) -> int | None:
        """Of two classes, the rarer. Averaging in the other's precision would hide how it does."""
        is_binary = len(self.names) == 2 and (self.truth.sum(axis=1) == 1).all()
        return int(self.truth.sum(axis=0).argmin()) if is_binary else None


def measure_splits(features: np.ndarray | None, labels: LabelMatrix, share: float) -> SplitMeasures:
    """Of one-vs-rest logistic regression, fitted on this share of the vertices.

    Without features, each label's score is its frequency.
    """
    from sklearn.metrics import f1_score

    count, results = len(labels.truth), []
    ranked = range(len(labels.names)) if labels.positive is None else [labels.positive]
    for split in range(_SPLITS):
        known = np.random.default_rng(split).permutation(count) < np.clip(
            share * count, 1, count - 1
        )
        scores, truth = predict(features, labels.truth, known), labels.truth[~known]
        guesses = best_guesses(scores, truth)
        f1 = [
            f1_score(truth, guesses, average=mean, zero_division=0) for mean in ("micro", "macro")
        ]
        areas = [
            curve_areas(truth[:, label], scores[:, label])
            for label in ranked
            if 0 < truth[:, label].sum() < len(truth)
        ]
        results.append([*f1, *np.mean(areas or [(np.nan, np.nan)], axis=0)])
    return np.array(results)


def best_guesses(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For F1, each vertex is given as many labels as it truly has."""
    places = np.argsort(np.argsort(-scores, axis=1), axis=1)
    return places < truth.sum(axis=1, keepdims=True)


def predict(features: np.ndarray | None, truth: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The vertices that are not known x labels."""
    from sklearn.linear_model import LogisticRegression

    frequencies, unknown = truth[known].mean(axis=0), int((~known).sum())
    if features is None:
        return np.tile(frequencies, (unknown, 1))
    fitted, others = features[known].astype(np.float64), features[~known]

    def scores(label: int) -> np.ndarray:
        if frequencies[label] in (0, 1):
            return np.full(unknown, np.inf if frequencies[label] else -np.inf)
        model = LogisticRegression(solver="liblinear", random_state=0)
        return model.fit(fitted, truth[known, label]).decision_function(others)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:  # each copies the features
        return np.stack([*pool.map(scores, range(truth.shape[1]))], axis=1)


def curve_areas(truth: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """ROC-AUC and average precision, as scikit-learn's, which are slow and refuse infinities."""
    positives, negatives = np.sort(scores[truth]), np.sort(scores[~truth])
    lower = np.searchsorted(negatives, positives)
    found = len(positives) - np.searchsorted(positives, positives)
    precisions = found / (found + len(negatives) - lower)
    return float(shares_below(positives, negatives).mean()), float(precisions.mean())


def shares_below(scores: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """For each score, the share of these others that it outranks. Ties count half."""
    lower, not_higher = (np.searchsorted(ascending, scores, way) for way in ("left", "right"))
    return (lower + not_higher) / 2 / len(ascending)


def summarise(name: str, measures: SplitMeasures) -> LabelScores:
    micro, macro, auc, precision = (column[~np.isnan(column)] for column in measures.T)
    return LabelScores(
        name,
        Estimate.of(micro.mean(), micro),
        Estimate.of(macro.mean(), macro),
        Estimate.of(auc.mean(), auc) if len(auc) else None,
        Estimate.of(precision.mean(), precision) if len(precision) else None,
    )
