"""How well some vectors tell edges from non-edges.

A part is a random sample of the vertices, so the edges inside the parts are a random sample of the
edges, and each part can score its own with no exchange.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from line_spark.kernels.sparse import pair_keys
from line_spark.preprocess.graph import Adjacency, Graph
from line_spark.store.figures import Auc

_SAMPLED_EDGES, _LEAST_IN_A_PART = 8_000, 200
_RIVALS = 8  # non-edges for each edge
# A smaller lead is a tie. Else the first faint steps of training would score well, and a run
# with a few more samples worse.
_LEAST_LEAD = 0.05


@dataclass(frozen=True)
class InnerEdges:
    """The entries of a part's lists whose neighbour is in the part too. Ends are places in it."""

    entries: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    is_forward: np.ndarray  # each edge has two entries; this is the one to score

    @classmethod
    def of(cls, graph: Graph, part: int, lists: Adjacency) -> "InnerEdges":
        span = graph.layout.span(part)
        entries = np.flatnonzero((lists.neighbours >= span[0]) & (lists.neighbours <= span[-1]))
        sources, targets = lists.owners[entries], lists.neighbours[entries] - span[0]
        if graph.two_sided:
            is_forward = graph.part(part, "side")["side"][sources] == 0
        elif graph.directed:
            is_forward = lists.outgoing[entries] > 0
        else:  # from the end with fewer neighbours, so that like is compared with like
            ranks = pair_keys(lists.counts, span)
            is_forward = ranks[sources] < ranks[targets]
        return cls(entries, sources, targets, is_forward)

    def sample(self, eligible: np.ndarray, parts: int) -> tuple[np.ndarray, np.ndarray]:
        """The sources and targets of some of the eligible edges, in a random order."""
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(eligible & self.is_forward))
        chosen = chosen[: max(_SAMPLED_EDGES // parts, _LEAST_IN_A_PART)]
        return self.sources[chosen], self.targets[chosen]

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


def count_wins(
    inner: InnerEdges,
    ends: tuple[np.ndarray, np.ndarray],
    vectors: np.ndarray,
    contexts: np.ndarray,
    neighbour_hashes: np.ndarray,
) -> Wins:
    """Score sampled edges, given each one's source vector and target context, as (edges, dim).

    A non-edge comes from swapping the targets of two edges, so it has the same degrees. Vertices
    with the same neighbours (by the part's `neighbour_hashes`) are rightly close, and are no fair rivals.
    """
    sources, targets = ends
    if not len(sources):
        return Wins()
    rivals = (np.arange(len(sources))[:, None] + 1 + np.arange(_RIVALS)) % len(sources)
    fair = inner.are_apart(sources[:, None], targets[rivals])
    fair &= inner.are_apart(sources[rivals], targets[:, None])
    fair &= neighbour_hashes[sources][:, None] != neighbour_hashes[targets[rivals]]
    own = np.einsum("ij,ij->i", vectors, contexts)
    leads = np.stack([own - np.einsum("ij,ij->i", vectors, contexts[each]) for each in rivals.T], 1)
    outcomes = np.select([leads > _LEAST_LEAD, leads < -_LEAST_LEAD], [1, 0], 0.5)
    compared = fair.any(axis=1)
    shares = (outcomes * fair).sum(axis=1)[compared] / fair.sum(axis=1)[compared]
    return Wins(len(sources), len(shares), float(shares.sum()), float(shares @ shares))


def auc_of(parts: Iterable[Wins], fewest_edges: int) -> Auc | None:
    """None if there are too few edges to tell, or too few non-edges."""
    sampled, compared, total, total_squares = np.sum([[*vars(wins).values()] for wins in parts], 0)
    if compared < max(fewest_edges, sampled / 2):
        return None
    mean = total / compared
    # One loss and one win are added to the variance, since a few edges may all win by luck.
    variance = max(0, total_squares / compared - mean**2) + 0.5 / compared
    return Auc(float(mean), float(np.sqrt(variance / compared)), int(compared))
