"""The difference between two settings' scores, with the noise of the test sample and of the seeds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from line_spark.analysis.scores import Estimate


@dataclass(frozen=True)
class Score:
    """One run's, on a fixed sample of users or vertices."""

    value: float
    influences: np.ndarray  # one for each of those; the value varies as their mean does


def mean_of(runs: Sequence[Score]) -> Score:
    value = float(np.mean([run.value for run in runs]))
    return Score(value, np.mean([run.influences for run in runs], axis=0))


def seed_variance(repeats: Iterable[Sequence[Score]]) -> float:
    """How much a seed moves a whole run's score, pooled over settings that have several runs.

    What a seed does to each user apart is already in the sampling error, and is left out here.
    """
    excesses, degrees = [], []
    for runs in (each for each in repeats if len(each) > 1):
        influences = np.stack([run.influences for run in runs])
        by_user = influences.var(axis=0, ddof=1).mean() / influences.shape[1]
        excesses.append(np.var([run.value for run in runs], ddof=1) - by_user)
        degrees.append(len(runs) - 1)
    return max(0.0, float(np.average(excesses, weights=degrees))) if degrees else 0.0


def level(runs: Sequence[Score], between_seeds: float) -> Estimate:
    return _estimate(mean_of(runs), between_seeds / len(runs))


def gain(runs: Sequence[Score], over: Sequence[Score], between_seeds: float) -> Estimate:
    """Paired: what the users have in common cancels."""
    one, other = mean_of(runs), mean_of(over)
    difference = Score(one.value - other.value, one.influences - other.influences)
    return _estimate(difference, between_seeds * (1 / len(runs) + 1 / len(over)))


def is_clear(found: Estimate, least: float, standard_errors: float) -> bool:
    return found.error is not None and found.value > max(least, standard_errors * found.error)


def _estimate(score: Score, from_seeds: float) -> Estimate:
    from_sample = score.influences.var(ddof=1) / len(score.influences)
    return Estimate(score.value, float(np.sqrt(from_sample + from_seeds)))
