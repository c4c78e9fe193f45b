"""Which shard trains each arc.

Clusters are dealt out to the shards, which gives each vertex a *home*. A shard gets many clusters
from all over the graph. With one large region, its negatives would all be its sources' own
community, and accuracy would collapse.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.kernels.hashing import hash_buckets
from line_spark.kernels.sparse import pair_keys
from line_spark.preprocess.graph import Adjacency, PartitionLists
from line_spark.preprocess.neighbours import send_to_neighbours, with_neighbours_values
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner
from line_spark.train.edge_weights import Objective, SourceWeights
from line_spark.train.plan import Plan

# Of a shard. The arcs of a larger vertex, or the vertices of a larger cluster, are spread by hash.
_LARGEST_VERTEX, _LARGEST_CLUSTER = 0.02, 0.25
_SPREAD = -1
_HOME, _COUNT = 0, 1  # what a vertex tells its neighbours


@dataclass(frozen=True)
class ShardedSegment:
    """For each entry, the shard of the arc to the neighbour, and that of the arc back."""

    lists: Adjacency
    outgoing: np.ndarray
    incoming: np.ndarray


@dataclass(frozen=True)
class Sharding:
    objective: Objective
    count: int
    clusters: list[StoredArray]  # by partition
    cluster_homes: np.ndarray
    spread_vertices: np.ndarray

    def neighbours_homes(self) -> Shuffle:
        """For each partition, what `segments` needs."""
        return Shuffle(self.objective.graph.partitions, _send_homes, self)

    def homes_and_counts(self, lists: PartitionLists) -> np.ndarray:
        homes = self.cluster_homes[self.clusters[lists.partition].read()]
        homes[homes == _SPREAD] = self.by_hash(lists.span[homes == _SPREAD])
        homes[np.isin(lists.span, self.spread_vertices)] = _SPREAD
        return np.stack([homes, lists.graph.vertices(lists.partition).counts], axis=1)

    def by_hash(self, keys: np.ndarray) -> np.ndarray:
        return hash_buckets(keys, self.count)

    def segments(self, lists: PartitionLists, sent: Inbox) -> Iterator[ShardedSegment]:
        own = self.homes_and_counts(lists)
        for segment, theirs in with_neighbours_values(lists, sent):
            vertices, mine = lists.span[segment.owners], own[segment.owners]
            if _goes_to_lower_end(self.objective):
                is_lower = _is_lower(vertices, mine[:, _COUNT], segment, theirs[:, _COUNT])
                out = back = np.where(is_lower, mine[:, _HOME], theirs[:, _HOME])
            else:
                out, back = mine[:, _HOME], theirs[:, _HOME]
            for shards in (out, back):
                at = np.flatnonzero(shards == _SPREAD)
                shards[at] = self.by_hash(vertices[at].astype(np.int64) + segment.neighbours[at])
            yield ShardedSegment(segment, out, back)


def _send_homes(partition: int, sharding: Sharding) -> Iterator[Message]:
    lists = sharding.objective.graph.lists(partition)
    return send_to_neighbours(lists, sharding.homes_and_counts(lists))


def _goes_to_lower_end(objective: Objective) -> bool:
    """Whether an edge goes to the home of its end with fewer neighbours, and not its source's.

    With one table, that halves the shared rows. Second order is less accurate unless a source's arcs
    stay together, and a shard can mask only those neighbours that it holds.
    """
    return objective.kind.tables == 1 and not objective.masks_neighbours


def _is_lower(
    vertices: np.ndarray, counts: np.ndarray, segment: Adjacency, their_counts: np.ndarray
) -> np.ndarray:
    return pair_keys(counts, vertices) < pair_keys(their_counts, segment.neighbours)


@dataclass(frozen=True)
class _Loads:
    """Shares of all the work, in one partition."""

    clusters: np.ndarray
    loads: np.ndarray
    large_vertices: np.ndarray


def choose_sharding(
    tasks: TaskRunner, objective: Objective, plan: Plan, clusters: list[StoredArray]
) -> Sharding:
    graph = objective.graph
    counts = None
    if _goes_to_lower_end(objective):
        counts = Shuffle(graph.partitions, _send_counts, objective)
    found = tasks.map(
        "weigh the clusters", graph.partitions, _weigh, objective, plan.shards, clusters, counts
    )
    loads = np.zeros(plan.clusters)
    for each in found:
        loads[each.clusters] += each.loads
    large = np.concatenate([each.large_vertices for each in found])
    return Sharding(objective, plan.shards, clusters, _deal(loads, plan.shards), large)


def _send_counts(partition: int, objective: Objective) -> Iterator[Message]:
    graph = objective.graph
    return send_to_neighbours(graph.lists(partition), graph.vertices(partition).counts)


def _weigh(
    partition: int,
    objective: Objective,
    shards: int,
    clusters: list[StoredArray],
    their_counts: Inbox | None,
) -> _Loads:
    graph, weights = objective.graph, SourceWeights(objective, partition)
    samples, arcs, span = weights.shares, weights.arcs / graph.arcs, weights.lists.span
    if their_counts:  # a vertex brings both arcs of the edges at which it is the lower end
        counts, brought = graph.vertices(partition).counts, np.zeros(len(span))
        for segment, theirs in with_neighbours_values(weights.lists, their_counts):
            is_lower = _is_lower(span[segment.owners], counts[segment.owners], segment, theirs)
            brought += 2 * segment.total(is_lower) / np.maximum(weights.arcs, 1)
        samples, arcs = samples * brought, arcs * brought
    is_large = np.maximum(samples, arcs) > _LARGEST_VERTEX / shards
    if objective.masks_neighbours:  # only what could not fit is spread
        is_large &= np.isin(span, graph.partitioning.hubs)
    loads = np.bincount(clusters[partition].read(), (samples + arcs) / 2 * ~is_large)
    return _Loads(np.flatnonzero(loads), loads[loads > 0], span[is_large])


def _deal(loads: np.ndarray, shards: int) -> np.ndarray:
    """Each cluster's home. Of every few neighbouring clusters, the heaviest gets the lightest shard."""
    homes, totals = np.full(len(loads), _SPREAD, np.int32), np.zeros(shards)
    dealt = np.flatnonzero(loads <= _LARGEST_CLUSTER / shards)
    for first in range(0, len(dealt), shards):
        hand = dealt[first : first + shards]
        hand = hand[np.argsort(-loads[hand], kind="stable")]
        homes[hand] = np.argsort(totals, kind="stable")[: len(hand)]
        totals[homes[hand]] += loads[hand]
    return homes
