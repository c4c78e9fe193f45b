"""Cutting the graph into clusters of vertices that lie near each other.

Short random vectors are diffused over the graph, until near vertices have like ones. A sample of
them is then halved again and again, each time across its longest axis, and each leaf of that tree
is a cluster. The halves have equal degrees, so hubs and large communities cannot unbalance it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray, store_array
from line_spark.fs import Location
from line_spark.kernels.hashing import fill_uniform, hash_buckets, stream
from line_spark.kernels.quantize import dequantize, quantize
from line_spark.kernels.sparse import unit
from line_spark.preprocess.diff import GraphDiff
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.lookup import Lookup
from line_spark.preprocess.neighbours import send_to_neighbours, with_neighbours_values
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner
from line_spark.store.tables import MODEL
from line_spark.store.transform import diffusion_step
from line_spark.train import smoother
from line_spark.train.cost import LOCALITY_DIM, LOCALITY_STEPS
from line_spark.train.plan import Plan
from line_spark.train.smoother import Smoother, Start

CLUSTER = "cluster"  # the model table's column
_SAMPLE, _SAMPLE_FOR_A_CLUSTER = 2**16, 8
_REFINEMENTS = 6  # of a cut's direction
_NOISE = np.float32(0.002)  # so that a cut can pass between vertices with equal vectors
_MOST_RESTARTED = 0.3  # of the vertices, for the parent's clusters to be worth keeping
_NONE = -1


@dataclass(frozen=True)
class _Tree:
    """Node n has the children 2n and 2n + 1, and the root is 1."""

    directions: np.ndarray
    thresholds: np.ndarray

    def leaves(self, rows: np.ndarray) -> np.ndarray:
        nodes, count = np.ones(len(rows), np.int32), len(self.thresholds)
        while nodes[0] < count:
            along = np.einsum("ij,ij->i", rows, self.directions[nodes])
            nodes = 2 * nodes + (along > self.thresholds[nodes])
        return nodes - np.int32(count)


def find_clusters(
    tasks: TaskRunner, temporary: TaskRunner, graph: Graph, plan: Plan, diff: GraphDiff | None
) -> list[StoredArray]:
    """Each vertex's cluster, by partition, in the folder of `tasks`."""
    count, partitions = plan.clusters, graph.partitions
    if not plan.by_locality:
        return tasks.map("hash the vertices", partitions, _at_random, tasks.folder, graph, count)
    if (
        diff
        and diff.parent.manifest.clusters >= count
        and diff.restarted <= _MOST_RESTARTED * graph.partitioning.vertices
    ):
        arguments = temporary.folder, graph, diff, count
        known = tasks.map("read the parent's clusters", partitions, _inherit, *arguments)
        sent = Shuffle(partitions, _send_clusters, graph, known)
        arguments_ = tasks.folder, graph, known, sent, count
        return tasks.map("place new vertices", partitions, _place_new, *arguments_)
    start = Start(graph, LOCALITY_DIM, lambda each: quantize(_random_rows(graph, each)))
    diffused = smoother.run(temporary, plan, start, _diffuse)
    tree = _grow_tree(_sample(graph, diffused, count), count)
    return tasks.map("find clusters", partitions, _assign, tasks.folder, graph, diffused, tree)


def _at_random(partition: int, folder: Location, graph: Graph, count: int) -> StoredArray:
    clusters = hash_buckets(graph.partitioning.span(partition), count)
    return store_array(folder, CLUSTER, partition, clusters)


def _random_rows(graph: Graph, partition: int) -> np.ndarray:
    span = graph.partitioning.span(partition)
    rows = np.empty((len(span), LOCALITY_DIM), np.float32)
    fill_uniform(rows, span, LOCALITY_DIM, stream(0))
    return unit(rows, out=rows)


def _diffuse(rows: Smoother) -> list[StoredArray]:
    """The mean is left in: beside a large star, taking it out would push all else to one point."""
    for number in range(1, LOCALITY_STEPS + 1):
        rows.step(diffusion_step(number, np.zeros(LOCALITY_DIM, np.float32)))
    return rows.save()


def _points(graph: Graph, diffused: list[StoredArray], partition: int) -> np.ndarray:
    return dequantize(diffused[partition].read()) + _NOISE * _random_rows(graph, partition)


def _sample(graph: Graph, diffused: list[StoredArray], clusters: int) -> np.ndarray:
    """Points in proportion to their vertices' neighbours. Any partition is a random sample."""
    size = max(min(_SAMPLE, 8 * graph.partitioning.vertices), _SAMPLE_FOR_A_CLUSTER * clusters)
    partitions = range(min(graph.partitions, -(-size // graph.partitioning.size)))
    points = np.concatenate([_points(graph, diffused, each) for each in partitions])
    ends = np.cumsum(np.concatenate([graph.vertices(each).counts for each in partitions]))
    return points[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]


def _grow_tree(sample: np.ndarray, clusters: int) -> _Tree:
    tree = _Tree(np.zeros((clusters, LOCALITY_DIM), np.float32), np.zeros(clusters, np.float32))
    members = {1: sample}
    for node in range(1, clusters):
        points = members.pop(node)
        centred = points - points.mean(axis=0)
        direction = centred[0]
        for _ in range(_REFINEMENTS):
            direction = np.sign(centred @ direction) @ centred
        along = points @ direction
        order, half = np.argsort(along), len(points) // 2
        tree.directions[node], tree.thresholds[node] = direction, along[order[half - 1]]
        members[2 * node], members[2 * node + 1] = points[order[:half]], points[order[half:]]
    return tree


def _assign(
    partition: int, folder: Location, graph: Graph, diffused: list[StoredArray], tree: _Tree
) -> StoredArray:
    return store_array(folder, CLUSTER, partition, tree.leaves(_points(graph, diffused, partition)))


def _inherit(
    partition: int, folder: Location, graph: Graph, diff: GraphDiff, count: int
) -> StoredArray:
    """If the parent had more clusters, neighbouring leaves of its tree are joined."""
    stored = Lookup(diff.parent, graph.vertices(partition)).column(MODEL, CLUSTER)
    clusters = stored // np.int32(diff.parent.manifest.clusters // count)
    clusters[diff.status[partition].read().restarted] = _NONE
    return store_array(folder, CLUSTER, partition, clusters)


def _send_clusters(partition: int, graph: Graph, known: list[StoredArray]) -> Iterator[Message]:
    return send_to_neighbours(graph.lists(partition), known[partition].read())


def _place_new(
    partition: int,
    folder: Location,
    graph: Graph,
    known: list[StoredArray],
    sent: Inbox,
    count: int,
) -> StoredArray:
    """A new vertex joins its first neighbour that has a cluster, or else a random cluster."""
    lists, clusters = graph.lists(partition), known[partition].read().copy()
    for segment, theirs in with_neighbours_values(lists, sent):
        useful = (clusters[segment.owners] == _NONE) & (theirs != _NONE)
        placed, first = np.unique(segment.owners[useful], return_index=True)
        clusters[placed] = theirs[useful][first]
    alone = clusters == _NONE
    clusters[alone] = hash_buckets(lists.span[alone], count)
    return store_array(folder, CLUSTER, partition, clusters)
