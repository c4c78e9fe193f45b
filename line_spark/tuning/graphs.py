"""The graph that all trials train. A stage is done again only for a setting that changes it."""

import time
from collections.abc import Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property

from pyspark.sql import SparkSession

from line_spark.config import Settings
from line_spark.fs import Location
from line_spark.inputs.features import FeatureTable
from line_spark.pipeline import read_graph
from line_spark.preprocess.densify import DensifyRule, choose_rule, densify
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.holdout import hold_out
from line_spark.preprocess.source import Source
from line_spark.spark.resources import resources_of
from line_spark.spark.session import task_runner
from line_spark.spark.storage import measure_storage
from line_spark.spark.tasks import TaskRunner
from line_spark.stages import InputGraph, plan_training
from line_spark.store.figures import GateReport
from line_spark.train.fit import TrainingInput
from line_spark.train.plan import Plan
from line_spark.tuning.changes import WEIGHTS


@dataclass
class _Weighted:
    """The graph under one choice of weights."""

    read: InputGraph
    kept: Graph  # without the few edges that the gate is scored on
    folder: Location
    densified: dict[DensifyRule, Graph] = field(default_factory=dict)


class PreparedGraphs:
    def __init__(
        self,
        spark: SparkSession,
        folder: Location,
        given: Settings,
        source: Source,
        features: FeatureTable | None,
    ) -> None:
        self._spark, self._folder, self._given = spark, folder, given
        self._source, self._features = source, features
        self._resources = resources_of(spark)
        self._by_weights: dict[Hashable, _Weighted] = {}
        started = time.monotonic()
        self.given = self._weighted(given).read
        self._seconds = time.monotonic() - started

    def for_training(self, settings: Settings) -> tuple[InputGraph, TrainingInput]:
        own, rule = self._weighted(settings), self._rule(settings)
        if rule and rule not in own.densified:
            with self._tasks(own.folder) as tasks:
                own.densified[rule] = densify(tasks, own.kept, rule)
        sampled = own.densified[rule] if rule else own.kept
        plan, below = self._plan(own.read, sampled.arcs, settings), rule.below if rule else 0
        graph = own.read.graph
        return own.read, TrainingInput(graph, own.kept, sampled, below, None, GateReport(), plan)

    def likely_plan(self, settings: Settings) -> Plan:
        """Without preparing anything."""
        rule, vertices = self._rule(settings), self.given.stats.totals.vertices
        arcs = max(self.given.graph.arcs, rule.below * vertices if rule else 0)
        return self._plan(self.given, arcs, settings)

    def seconds_to_prepare(self, settings: Settings) -> float:
        """At most: densifying is taken to cost as much as reading."""
        own, rule = self._by_weights.get(_weights(settings)), self._rule(settings)
        must_densify = rule is not None and not (own and rule in own.densified)
        return self._seconds * ((own is None) + must_densify)

    def identity(self, settings: Settings) -> Hashable:
        return _weights(settings), self._rule(settings)

    def _rule(self, settings: Settings) -> DensifyRule | None:
        return choose_rule(settings, self.given.stats.totals, None)

    def _weighted(self, settings: Settings) -> _Weighted:
        if (key := _weights(settings)) not in self._by_weights:
            edges, folder = self._source.edges, self._folder / str(len(self._by_weights))
            tables = [
                replace(table, settings=own)
                for table, own in zip(edges.tables, settings.tables, strict=True)
            ]
            source = replace(self._source, edges=replace(edges, tables=tables))
            with self._tasks(folder) as tasks:
                read = read_graph(tasks, settings, source, self._features)
                self._by_weights[key] = _Weighted(read, hold_out(tasks, read.graph, None), folder)
        return self._by_weights[key]

    def _plan(self, read: InputGraph, arcs: int, settings: Settings) -> Plan:
        return plan_training(read, arcs, settings, self._resources, lambda: self._storage)

    @cached_property
    def _storage(self) -> float:
        with self._tasks(self._folder) as tasks:
            return measure_storage(tasks)

    def _tasks(self, folder: Location) -> AbstractContextManager[TaskRunner]:
        return task_runner(self._spark, folder, self._given.task_memory)


def _weights(settings: Settings) -> Hashable:
    return tuple(getattr(table, name) for table in settings.tables for name in WEIGHTS)
