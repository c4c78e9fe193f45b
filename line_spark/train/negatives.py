"""The negative distribution, degree^0.75, and each shard's part of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.kernels.sparse import group_by, pair_ends, pair_keys, sum_repeats
from line_spark.records import take
from line_spark.train.edge_weights import SourceWeights
from line_spark.train.partition import Sharding


def negative_weight(degrees: np.ndarray) -> np.ndarray:
    return degrees**0.75


@dataclass(frozen=True)
class Negatives:
    vertices: np.ndarray
    weights: np.ndarray
    sides: np.ndarray  # of the sources that it is a negative for


def negatives_by_shard(
    weights: SourceWeights, sides: np.ndarray, sharding: Sharding, is_global: bool
) -> Iterator[tuple[int, Negatives]]:
    """A partition's vertices as negatives, for each shard that draws them.

    If not `is_global`, a vertex's weight follows its incoming arcs to their shards, which hold its
    row anyway. The shards' distributions then add up to the global one.
    """
    objective, span = weights.objective, weights.lists.span
    degrees = weights.out_weights + weights.in_weights + 2 * weights.lift
    everyone = Negatives(span, negative_weight(degrees), sides ^ objective.graph.two_sided)
    if is_global:
        yield from ((shard, everyone) for shard in range(sharding.count))
        return
    unreached = np.flatnonzero(weights.in_weights == 0)
    for shard, positions in group_by(sharding.home_of(span[unreached])):
        yield shard, take(everyone, unreached[positions])
    for _, segment in weights.lists:
        incoming = objective.incoming(segment)
        arcs = np.flatnonzero(incoming)
        shards = sharding.shard_of(segment.neighbours[arcs], span[segment.owners[arcs]])
        keys, arriving = sum_repeats(pair_keys(shards, segment.owners[arcs]), incoming[arcs])
        shards, targets = pair_ends(keys)
        parts = everyone.weights[targets] * arriving / weights.in_weights[targets]
        divided = Negatives(span[targets], parts, everyone.sides[targets])
        yield from ((shard, take(divided, positions)) for shard, positions in group_by(shards))
