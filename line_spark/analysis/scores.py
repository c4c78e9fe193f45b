"""What an evaluation returns. `--json` prints these records, and docs/evaluating.md explains them."""

from dataclasses import dataclass

import numpy as np

from line_spark.analysis import score_tables
from line_spark.errors import InputError
from line_spark.printing import Printable
from line_spark.python_calls import in_python_terms
from line_spark.store.figures import GateReport


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float | None  # the standard error; None from a single observation

    @classmethod
    def of(cls, value: float, observations: np.ndarray) -> "Estimate":
        """`value` varies as the mean of these does."""
        count = len(observations)
        error = float(np.std(observations, ddof=1) / np.sqrt(count)) if count > 1 else None
        return cls(float(value), error)


@dataclass(frozen=True)
class LinkScores:
    name: str  # of a version or a baseline
    recall: Estimate
    ndcg: Estimate
    mrr: Estimate
    hits: Estimate
    auc: Estimate
    catalogue: float  # the share of the candidates that are in some user's top k


@dataclass(frozen=True)
class Coverage:
    """How much of the scored users, their test items and their test links a version can rank."""

    version: str
    users: float
    items: float
    links: float


@dataclass(frozen=True)
class LinkEvaluation(Printable):
    k: int
    test_users: int
    users: int  # that were scored: all of those, or a sample. The other counts are of their rows.
    items: int
    links: int
    repeated_links: int  # that are also among the earlier rows
    left_out_links: int  # those of them that are left out of the ranking, and so are misses
    scores: list[LinkScores]  # the version's, and then those of the one that it is held against
    difference: LinkScores | None  # the first minus the second
    baselines: list[LinkScores]
    coverage: list[Coverage]
    warnings: list[str]

    def __str__(self) -> str:
        return in_python_terms(score_tables.link_table(self), ["max_users"])


@dataclass(frozen=True)
class HeldOutEvaluation(Printable):
    """On the few edges that every run holds out of training, for the gate."""

    edges: int
    auc: dict[str, Estimate]  # by model, such as "order 2"

    @classmethod
    def of(cls, gate: GateReport) -> "HeldOutEvaluation":
        found = {name: each.held_out_auc for name, each in gate.models.items() if each.held_out_auc}
        if not found:
            raise InputError("Too few edges were held out of this version. Give labels or test.")
        estimates = {name: Estimate(auc.value, auc.error) for name, auc in found.items()}
        return cls(max(auc.edges for auc in found.values()), estimates)

    def __str__(self) -> str:
        return score_tables.held_out_table(self)


@dataclass(frozen=True)
class LabelScores:
    """Fractions of 1. The errors are over the splits of one sample of vertices."""

    name: str
    micro_f1: Estimate
    macro_f1: Estimate
    roc_auc: Estimate | None  # None if no split had a label's members and others to test on
    average_precision: Estimate | None


@dataclass(frozen=True)
class ShareScores:
    labelled: float  # the share of the vertices that the classifier was fitted on
    scores: list[LabelScores]
    difference: LabelScores | None
    baselines: list[LabelScores]


@dataclass(frozen=True)
class LabelEvaluation(Printable):
    labelled_vertices: int
    known_vertices: int  # those that every version has
    vertices: int  # that were scored: all of those, or a sample
    labels: int
    positive_label: str | None  # of two labels, the rarer, which ROC-AUC and precision are about
    shares: list[ShareScores]

    def __str__(self) -> str:
        return in_python_terms(score_tables.label_table(self), ["max_labelled"])
