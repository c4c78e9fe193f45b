"""The negative distribution, a power of the degree, and each shard's part of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from line_spark.kernels.sparse import group_by, pair_ends, pair_keys, sum_repeats
from line_spark.models import ModelKind
from line_spark.records import take
from line_spark.train.edge_weights import SourceWeights
from line_spark.train.partition import ShardedSegment


def negative_weight(degrees: np.ndarray, kind: ModelKind) -> np.ndarray:
    return degrees**kind.negative_power


@dataclass(frozen=True)
class Negatives:
    vertices: np.ndarray
    weights: np.ndarray
    sides: np.ndarray  # it is a negative for the arcs that end at its own type
    shares: np.ndarray  # of all samples, that have it as their target


def as_negatives(weights: SourceWeights, sides: np.ndarray) -> Negatives:
    """All the vertices of a partition."""
    degrees = weights.out_weights + weights.in_weights + 2 * weights.lift
    graph, drawn = weights.objective.graph, negative_weight(degrees, weights.objective.kind)
    shares = ((weights.in_weights + weights.lift) / graph.weight).astype(np.float32)
    return Negatives(weights.lists.span, drawn, sides, shares)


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
    divided = replace(take(everyone, targets), weights=parts)
    return ((shard, take(divided, positions)) for shard, positions in group_by(shards))
