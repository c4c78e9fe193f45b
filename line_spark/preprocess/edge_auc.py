"""How well some vectors tell edges from non-edges.

A partition is a random sample of the vertices, so the edges inside partitions are a random sample
of the edges, and each partition can score its own with no exchange.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import pair_keys
from line_spark.preprocess.graph import Adjacency, PartitionLists, Vertices
from line_spark.store.figures import Auc

_SAMPLED_EDGES, _LEAST_IN_A_PARTITION = 8_000, 200
_RIVALS = 8  # non-edges for each edge
# A smaller lead is a tie. Else the first faint steps of training would score well, and a run
# with a few more samples worse.
_LEAST_LEAD = 0.05


@dataclass(frozen=True)
class InnerEdges:
    """The entries whose neighbour is in the same partition, apart from those at hubs."""

    entries: np.ndarray  # in the partition's first segment
    sources: np.ndarray  # indexes in the partition
    targets: np.ndarray
    is_forward: np.ndarray  # each edge has two entries; this is the one to score
    segment: Adjacency
    sides: np.ndarray  # of the partition's vertices
    sample_size: int

    @classmethod
    def of(cls, lists: PartitionLists, vertices: Vertices) -> "InnerEdges":
        graph, segment, span = lists.graph, lists.first, lists.span
        entries = np.flatnonzero((segment.neighbours >= span[0]) & (segment.neighbours <= span[-1]))
        entries = entries[~np.isin(segment.neighbours[entries], graph.partitioning.hubs)]
        sources, targets = segment.owners[entries], segment.neighbours[entries] - span[0]
        if graph.directed:
            is_forward = segment.outgoing[entries] > 0
        else:  # from the end with fewer neighbours, so that like is compared with like
            ranks = pair_keys(vertices.counts, span)
            is_forward = ranks[sources] < ranks[targets]
        own, other = vertices.sides[sources], vertices.sides[targets]
        is_forward = np.where(own == other, is_forward, own < other)
        sample_size = max(_SAMPLED_EDGES // graph.partitions, _LEAST_IN_A_PARTITION)
        return cls(entries, sources, targets, is_forward, segment, vertices.sides, sample_size)

    @cached_property
    def neighbour_hashes(self) -> np.ndarray:
        """For each vertex. They are equal for two with the same neighbours."""
        return self.segment.total(hashed(self.segment.neighbours) >> np.uint64(32))

    def sample(self, eligible: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sources and targets of some of the eligible edges, shuffled within each pair of types."""
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(eligible & self.is_forward))
        sources, targets = (
            each[chosen[: self.sample_size]] for each in (self.sources, self.targets)
        )
        order = np.lexsort((self.sides[targets], self.sides[sources]))
        return sources[order], targets[order]

    def are_apart(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Which pairs are two vertices with no edge between them, either way."""
        edges, pairs = pair_keys(self.sources, self.targets), pair_keys(sources, targets)
        nearest = edges[np.minimum(np.searchsorted(edges, pairs), len(edges) - 1)]
        return (nearest != pairs) & (sources != targets)


@dataclass(frozen=True)
class Wins:
    """Sums over edges of the share of its non-edges that each scored above."""

    sampled: int = 0
    compared: int = 0  # those for which a non-edge was found
    total: float = 0
    total_squares: float = 0

    def auc_if_at_least(self, fewest_edges: int) -> Auc | None:
        """None if there are too few edges to tell, or too few non-edges."""
        if self.compared < max(fewest_edges, self.sampled / 2):
            return None
        mean = self.total / self.compared
        # One loss and one win are added to the variance, since a few edges may all win by luck.
        variance = max(0, self.total_squares / self.compared - mean**2) + 0.5 / self.compared
        return Auc(mean, float(np.sqrt(variance / self.compared)), self.compared)


def count_wins(
    inner: InnerEdges,
    ends: tuple[np.ndarray, np.ndarray],
    vectors: np.ndarray,
    contexts: np.ndarray,
) -> Wins:
    """Score sampled edges, given each one's source vector and target context, as (edges, dim).

    A non-edge comes from swapping the targets of two edges, so it has the same degrees. Vertices
    with the same neighbours are rightly close, and are no fair rivals.
    """
    sources, targets = ends
    if not len(sources):
        return Wins()
    rivals = (np.arange(len(sources))[:, None] + 1 + np.arange(_RIVALS)) % len(sources)
    fair = inner.are_apart(sources[:, None], targets[rivals])
    fair &= inner.are_apart(sources[rivals], targets[:, None])
    fair &= inner.sides[targets][:, None] == inner.sides[targets[rivals]]
    fair &= inner.neighbour_hashes[sources][:, None] != inner.neighbour_hashes[targets[rivals]]
    own = np.einsum("ij,ij->i", vectors, contexts)
    leads = np.stack([own - np.einsum("ij,ij->i", vectors, contexts[each]) for each in rivals.T], 1)
    outcomes = np.select([leads > _LEAST_LEAD, leads < -_LEAST_LEAD], [1, 0], 0.5)
    compared = fair.any(axis=1)
    shares = (outcomes * fair).sum(axis=1)[compared] / fair.sum(axis=1)[compared]
    return Wins(len(sources), len(shares), float(shares.sum()), float(shares @ shares))
