"""The negative distribution, degree^0.75, and each shard's part of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.kernels.sparse import group_by, pair_ends, pair_keys, sum_repeats
from line_spark.records import take
from line_spark.train.edge_weights import SourceWeights
from line_spark.train.partition import ShardedSegment


def negative_weight(degrees: np.ndarray) -> np.ndarray:
    return degrees**0.75


@dataclass(frozen=True)
class Negatives:
    vertices: np.ndarray
    weights: np.ndarray
    sides: np.ndarray  # of the sources that it is a negative for


def as_negatives(weights: SourceWeights, sides: np.ndarray) -> Negatives:
    """All the vertices of a partition."""
    degrees = weights.out_weights + weights.in_weights + 2 * weights.lift
    opposite = sides ^ weights.objective.graph.two_sided
    return Negatives(weights.lists.span, negative_weight(degrees), opposite)


def following_arcs(
    everyone: Negatives, weights: SourceWeights, segment: ShardedSegment
) -> Iterator[tuple[int, Negatives]]:
    """By shard. A vertex's weight follows its incoming arcs to the shards that hold its row anyway.

    The shards' distributions then add up to the global one.
    """
    incoming = weights.objective.incoming(segment.lists)
    arcs = np.flatnonzero(incoming)
    keys = pair_keys(segment.incoming[arcs], segment.lists.owners[arcs])
    keys, arriving = sum_repeats(keys, incoming[arcs])
    shards, targets = pair_ends(keys)
    parts = everyone.weights[targets] * arriving / weights.in_weights[targets]
    divided = Negatives(everyone.vertices[targets], parts, everyone.sides[targets])
    return ((shard, take(divided, positions)) for shard, positions in group_by(shards))
