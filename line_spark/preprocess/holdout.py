"""Keeping a few edges out of SGD, so that the gate can score the model on edges it has not seen.

They still count in degrees and in smoothing. They are chosen by a hash of their ends, so each
night holds out much the same ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from line_spark.array_files import StoredArray, store_array
from line_spark.fs import Location
from line_spark.kernels.hashing import hashed
from line_spark.preprocess.edge_auc import InnerEdges
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.signatures import are_new
from line_spark.spark.tasks import TaskRunner

FEWEST_TO_SCORE = 20
_LARGEST_SHARE = 0.01
_ENOUGH, _ENOUGH_IN_A_PARTITION = 2_000, 100
_LARGEST_SHARE_OF_A_VERTEX = 1 / 3  # of its weight, so that none is cut off


@dataclass(frozen=True)
class _HeldOut:
    entries: StoredArray
    arcs: int
    weight: float


def hold_out(tasks: TaskRunner, graph: Graph, parent_filters: list[StoredArray] | None) -> Graph:
    """The graph without the held-out edges, of which a parent has trained on none."""
    with tasks.progress.stage("index"):
        held = tasks.map(
            "hold out edges", graph.partitions, _choose, tasks.folder, graph, parent_filters
        )
    return replace(
        graph,
        held_out=[each.entries for each in held],
        arcs=graph.arcs - sum(each.arcs for each in held),
        weight=graph.weight - sum(each.weight for each in held),
    )


def are_candidates(graph: Graph, keys: np.ndarray, inner: InnerEdges) -> np.ndarray:
    edges = graph.arcs / (1 if graph.directed else 2)
    wanted = min(_LARGEST_SHARE * edges, max(_ENOUGH, _ENOUGH_IN_A_PARTITION * graph.partitions))
    rate = wanted * graph.partitions / edges  # one edge in so many lies inside a partition
    return hashed(keys[inner.sources] + keys[inner.targets]) < rate * 2.0**64


def _choose(
    partition: int, folder: Location, graph: Graph, parent_filters: list[StoredArray] | None
) -> _HeldOut:
    lists, vertices = graph.lists(partition), graph.vertices(partition)
    inner, segment = InnerEdges.of(lists, vertices), lists.first
    chosen = np.flatnonzero(are_candidates(graph, vertices.keys, inner))
    entries, sources, targets = inner.entries[chosen], inner.sources[chosen], inner.targets[chosen]
    can_spare = np.ones(len(vertices), bool)
    for weights, totals in [
        (segment.outgoing, lists.out_weights),
        (segment.incoming, lists.in_weights),
    ]:
        lost = np.bincount(sources, weights[entries], len(vertices))
        can_spare &= lost <= _LARGEST_SHARE_OF_A_VERTEX * totals
    usable = can_spare[sources] & can_spare[targets]
    if parent_filters:
        usable &= are_new(parent_filters[partition].read(), vertices.keys, sources, targets)
    weights = segment.outgoing[entries[usable]]
    return _HeldOut(
        entries=store_array(folder, "held-out", partition, entries[usable]),
        arcs=int(np.count_nonzero(weights)),
        weight=float(weights.sum(dtype=np.float64)),
    )
