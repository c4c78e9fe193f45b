"""The measures of a ranking, with their standard errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from line_spark.analysis.rank_counts import RankCounts, RankingTask
from line_spark.analysis.scores import Estimate, LinkScores


class Ratio(NamedTuple):
    """A measure as one sum over the users divided by another."""

    numerators: np.ndarray
    denominators: np.ndarray

    @property
    def value(self) -> float:
        return float(self.numerators.sum() / self.denominators.sum())

    @property
    def influences(self) -> np.ndarray:
        """Each user's pull on the value. Users are independent, where one user's links are not."""
        return (self.numerators - self.value * self.denominators) / self.denominators.mean()


@dataclass(frozen=True)
class UserMeasures:
    """One scorer's measures, kept by user so that two scorers can be compared in pairs."""

    ratios: dict[str, Ratio]  # by the field of `LinkScores`
    catalogue: float

    def scores(self, name: str) -> LinkScores:
        estimates = {
            measure: Estimate.of(ratio.value, ratio.influences)
            for measure, ratio in self.ratios.items()
        }
        return LinkScores(name, catalogue=self.catalogue, **estimates)

    def minus(self, other: "UserMeasures", name: str) -> LinkScores:
        """What the users have in common cancels, so the error is less than either's own."""
        both = {measure: (ratio, other.ratios[measure]) for measure, ratio in self.ratios.items()}
        estimates = {
            measure: Estimate.of(one.value - two.value, one.influences - two.influences)
            for measure, (one, two) in both.items()
        }
        return LinkScores(name, catalogue=self.catalogue - other.catalogue, **estimates)


def measure(task: RankingTask, counts: RankCounts) -> UserMeasures:
    """A test link that cannot be ranked is a miss, except for the AUC, which leaves it out."""
    users, ranked, k = task.tested.users, task.tested.lengths, task.k
    above = counts.rivals_above[np.lexsort((counts.rivals_above, users))]
    links_above = np.arange(len(users)) - task.tested.indptr[users]
    places = above + links_above  # from 0, in the user's one list
    rivals = np.maximum(task.candidates - task.left_out.lengths - ranked, 1)
    ideal_gains = np.cumsum(1 / np.log2(2 + np.arange(k)))[np.minimum(task.wanted, k) - 1]

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(users, values, task.users)

    each = np.ones(task.users)
    ratios = {
        "recall": Ratio(sums(places < k) / task.wanted, each),
        "ndcg": Ratio(sums((places < k) / np.log2(2 + places)) / ideal_gains, each),
        "mrr": Ratio(sums((links_above == 0) / (1 + places)), each),
        "hits": Ratio(sums(above < k), task.wanted),
        "auc": Ratio(sums(1 - above / rivals[users]), ranked),
    }
    return UserMeasures(ratios, len(np.unique(counts.best[counts.best >= 0])) / task.candidates)
