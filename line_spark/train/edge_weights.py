"""How often each arc is sampled."""

from dataclasses import dataclass

import numpy as np

from line_spark.array_files import Stored, StoredArray
from line_spark.config import Settings
from line_spark.models import ORDERS, ModelKind
from line_spark.preprocess.diff import VertexStatus
from line_spark.preprocess.graph import Adjacency, Graph

_FOCUS_CHANGED, _FOCUS_RESTARTED = 1.5, 5.0  # how much more a refresh samples such a source


@dataclass(frozen=True)
class Objective:
    """One model of one graph, and what else decides how often a source is sampled."""

    graph: Graph
    kind: ModelKind
    settings: Settings
    pagerank: list[StoredArray] | None = None
    status: list[Stored[VertexStatus]] | None = None  # in a refresh

    @property
    def ignores_direction(self) -> bool:
        return self.kind == ORDERS[1] and self.graph.directed

    @property
    def masks_neighbours(self) -> bool:
        return self.settings.skip_neighbour_negatives and not self.kind.is_softmax

    def outgoing(self, segment: Adjacency) -> np.ndarray:
        return (
            (segment.outgoing + segment.incoming) / 2
            if self.ignores_direction
            else segment.outgoing
        )

    def incoming(self, segment: Adjacency) -> np.ndarray:
        return self.outgoing(segment) if self.ignores_direction else segment.incoming


class SourceWeights:
    """For each vertex of a partition: its weights under the objective, and its share of the samples."""

    def __init__(self, objective: Objective, partition: int) -> None:
        graph, self.objective = objective.graph, objective
        self.lists = lists = graph.lists(partition)
        self.out_weights, self.in_weights = lists.out_weights, lists.in_weights
        self.arcs = lists.out_arcs
        if objective.ignores_direction:
            self.out_weights = self.in_weights = (lists.out_weights + lists.in_weights) / 2
            self.arcs = sum(each.total(objective.outgoing(each) > 0) for _, each in lists)  # type: ignore[assignment]

        self._prestige = self.out_weights
        if objective.pagerank:
            self._prestige = objective.pagerank[partition].read() * graph.weight * (self.arcs > 0)
        unweighted = graph.weight * np.minimum(
            self.arcs / graph.arcs, 1 / graph.partitioning.vertices
        )
        # What the floor adds to a vertex whose arcs are too light to be sampled enough.
        self.lift = np.maximum(0, objective.settings.sampling_floor * unweighted - self._prestige)
        self._focus = np.ones(len(lists.span))
        if objective.status:
            status = objective.status[partition].read()
            self._focus[status.changed] = _FOCUS_CHANGED
            self._focus[status.restarted] = _FOCUS_RESTARTED

    @property
    def shares(self) -> np.ndarray:
        """Each vertex's share of all samples, roughly."""
        return (self._prestige + self.lift) * self._focus / self.objective.graph.weight

    def sampling_weights(self, owners: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of some arcs with these sources and weights. Their mean over the graph is about one."""
        graph = self.objective.graph
        unit = self._focus * (graph.arcs / graph.weight)
        by_weight = unit * self._prestige / np.where(self.out_weights > 0, self.out_weights, 1)
        # Evenly: by weight, a light vertex's one heavy arc would take all of the lift.
        by_arc = unit * self.lift / np.maximum(self.arcs, 1)
        return (weights * by_weight[owners] + by_arc[owners]).astype(np.float32)
