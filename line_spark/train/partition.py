"""Which shard trains each arc."""

from dataclasses import dataclass

import numpy as np

from line_spark.kernels.hashing import hashed
from line_spark.spark.tasks import TaskRunner
from line_spark.train.edge_weights import Objective, SourceWeights

_LARGEST_SHARE = 0.02  # of a shard, for one source; a larger one would unbalance the shards


@dataclass(frozen=True)
class Sharding:
    """An arc goes to its source's home shard, but a large source's arcs are spread over all."""

    count: int
    spread_sources: np.ndarray

    def home_of(self, vertices: np.ndarray) -> np.ndarray:
        if self.count == 1:
            return np.zeros(len(vertices), np.int32)
        return (hashed(vertices) % np.uint64(self.count)).astype(np.int32)

    def shard_of(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        shards = self.home_of(sources)
        if len(self.spread_sources):
            spread = np.isin(sources, self.spread_sources)
            shards[spread] = hashed(sources[spread], targets[spread]) % np.uint64(self.count)
        return shards


def choose_sharding(tasks: TaskRunner, objective: Objective, shards: int) -> Sharding:
    if shards == 1:
        return Sharding(1, np.empty(0, np.int32))
    partitions = objective.graph.partitions
    found = tasks.map("find large sources", partitions, _large_sources, objective, shards)
    return Sharding(shards, np.concatenate(found))


def _large_sources(partition: int, objective: Objective, shards: int) -> np.ndarray:
    graph, weights = objective.graph, SourceWeights(objective, partition)
    shares = np.maximum(weights.shares, weights.arcs / graph.arcs)
    large = weights.lists.span[shares > _LARGEST_SHARE / shards]
    if objective.settings.skip_neighbour_negatives:
        # A shard masks only the neighbours that it holds, so only what could not fit is spread.
        return np.intersect1d(large, graph.partitioning.hubs)
    return large
