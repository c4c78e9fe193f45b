"""Training and scoring one run, and forecasting how long that takes."""

import math
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from pyspark.sql import SparkSession

from line_spark.analysis.embeddings import Embeddings
from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.pipeline import begin, train_and_write
from line_spark.store import gate, publishing
from line_spark.store.version import Version
from line_spark.train.plan import choose_effort
from line_spark.tuning.gains import Score
from line_spark.tuning.graphs import PreparedGraphs
from line_spark.tuning.search import ScoredRun

_MARGIN = 1.25  # repeats of one job differ by up to a quarter


class Scoring(Protocol):
    measure: str
    held_out: str
    column: str  # that is scored

    def score(self, model: Embeddings, confirming: bool) -> Score:
        """On one half of the held-out data or the other."""


@dataclass(frozen=True)
class _Timing:
    planned: float  # the cost model's seconds, which leave out fixed costs and this machine's speed
    training: float
    scoring: float  # of one half
    dim: int


class TrialRunner:
    """Each run has a store of its own, so none continues from another."""

    def __init__(
        self,
        spark: SparkSession,
        folder: Location,
        graphs: PreparedGraphs,
        scoring_for: Callable[[Embeddings], Scoring],
    ) -> None:
        self._spark, self._folder, self._graphs = spark, folder, graphs
        self._scoring_for = scoring_for
        self.scoring: Scoring | None = None  # made from the first run's version
        self._timings: dict[Hashable, _Timing] = {}  # of each model's latest run
        self._runs = 0

    def run(self, settings: Settings, confirming: bool = False) -> ScoredRun:
        self._runs += 1
        store = self._folder / str(self._runs)
        try:
            version, training = self._train(settings, store)
            model = Embeddings(version)
            scoring = self.scoring = self.scoring or self._scoring_for(model)
            started = time.monotonic()
            choosing = scoring.score(model, False)
            self._timings[self.identity(settings)] = _Timing(
                self._planned(settings), training, time.monotonic() - started, settings.dim
            )
            return ScoredRun(
                choosing,
                scoring.score(model, True) if confirming else None,
                seconds=training,
                dimensions=model.column(scoring.column, rows=np.zeros(1, int)).shape[1],
                gate_failures=gate.judge(version.manifest.gate, settings).failures,
            )
        finally:
            store.delete()

    def _train(self, settings: Settings, store: Location) -> tuple[Version, float]:
        read, prepared = self._graphs.for_training(settings)
        started = time.monotonic()
        settings = replace(settings, output=store.address, gate="off")
        with begin(self._spark, settings) as job:
            version = publishing.commit(job.run, settings, train_and_write(job, read, prepared))
        return version, time.monotonic() - started

    def forecast(self, settings: Settings, confirming: bool = False) -> float:
        """From the run that was most like it. Less work is never taken to save time."""
        try:
            planned = self._planned(settings)
        except InputError:  # it does not fit in a task's memory
            return math.inf
        like = self._timings.get(self.identity(settings)) or min(
            self._timings.values(), key=lambda each: abs(math.log(each.planned / planned))
        )
        training = like.training * max(1, planned / like.planned)
        scoring = like.scoring * max(1, settings.dim / like.dim) * (1 + confirming)
        return _MARGIN * (training + scoring) + self._graphs.seconds_to_prepare(settings)

    def identity(self, settings: Settings) -> Hashable:
        read = self._graphs.given
        effort = choose_effort(read.stats.totals.vertices, read.graph.arcs, settings, None)
        resolved = replace(settings, samples=effort.samples, weight_decay=settings.decay, seed=0)
        return self._graphs.identity(settings), *resolved.group("Model").values()

    def _planned(self, settings: Settings) -> float:
        return self._graphs.likely_plan(settings).duration.total
