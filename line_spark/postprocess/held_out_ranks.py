"""How the held-out edges rank under each of several link scores, so that one can be chosen."""

from collections.abc import Sequence

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.kernels.quantize import as_floats
from line_spark.kernels.sparse import group_by, index_in
from line_spark.preprocess.edge_auc import InnerEdges
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.holdout import FEWEST_TO_SCORE
from line_spark.store.link_score import LinkScore
from line_spark.store.tables import row_groups
from line_spark.train.model import Model

PARTITIONS = 16  # that are asked, each being a random sample
POPULARITIES = (0.8, 0.2, 0.5, 0.65, 0.95, 1.2, 1.6)  # the default comes first
_CANDIDATES, _EDGES_AT_ONCE = 2**14, 128
_TOP = 20  # the rank at which an edge counts half


def surely_best(gains: np.ndarray) -> int:
    """The row of (scores, edges) that leads the first by most, less half a standard error."""
    if gains.shape[1] < FEWEST_TO_SCORE:
        return 0
    leads = gains - gains[0]
    return int(np.argmax(leads.mean(axis=1) - leads.std(axis=1) / 2 / np.sqrt(gains.shape[1])))


class Ranker:
    """For one partition. Vertices are named by their index in it."""

    def __init__(
        self, partition: int, graph: Graph, held_out: list[StoredArray], model: Model
    ) -> None:
        self.vertices, self._partitions = graph.vertices(partition), graph.partitions
        self._rows, self._tables = model.rows(partition), model.kind.tables
        inner = self._inner = InnerEdges.of(graph.lists(partition), self.vertices)
        within_type = inner.sides[inner.sources] == inner.sides[inner.targets]
        self._is_arc = inner.segment.outgoing[inner.entries] > 0
        is_held_out = np.isin(inner.entries, held_out[partition].read())
        asked = is_held_out & self._is_arc & (inner.is_forward | within_type)
        self.held_out = inner.sources[asked], inner.targets[asked]
        self.held_out_entries = inner.sources[is_held_out], inner.targets[is_held_out]

    def directions(self, score: LinkScore, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first = self._tables * which
        vectors, contexts = self._rows[first], self._rows[first + self._tables - 1]
        return score.directions(as_floats(vectors), as_floats(contexts))

    def gains(
        self,
        ends: Sequence[np.ndarray],
        score: LinkScore,
        popularity: np.ndarray,
        operator: np.ndarray | None = None,
    ) -> np.ndarray:
        """(POPULARITIES, edges): about each edge's part in the mean recall of the sources.

        `popularity` is the logarithm of each vertex's, and `operator` is applied to the queries.
        """
        sources, targets = ends
        gains = np.empty((len(POPULARITIES), len(sources)))
        for side, own in group_by(self.vertices.sides[targets]):
            candidates = np.flatnonzero(self.vertices.sides == side).astype(np.int32)
            rivals = candidates[:_CANDIDATES]
            top = max(1, _TOP * len(rivals) / len(candidates) / self._partitions)
            others, places = (
                self.directions(score, rivals)[1],
                index_in(self._inner.targets, rivals),
            )
            for some in (own[each] for each in row_groups(len(own), _EDGES_AT_ONCE)):
                queries = self.directions(score, sources[some])[0] / np.float32(score.temperature)
                queries = queries if operator is None else queries @ operator
                true = np.einsum("ij,ij->i", queries, self.directions(score, targets[some])[1])
                leads = queries @ others.T - true[:, None]
                for lead, source in zip(leads, sources[some], strict=True):
                    lead[self._linked(source, places)] = lead[rivals == source] = -np.inf
                behind = (popularity[targets[some], None] - popularity[rivals]).astype(np.float32)
                for number, weight in enumerate(POPULARITIES):
                    ranks = np.count_nonzero(leads > np.float32(weight) * behind, axis=1)
                    gains[number, some] = 1 / (1 + ranks / top)
        return gains / self.vertices.counts[sources]

    def _linked(self, source: int, places: np.ndarray) -> np.ndarray:
        """The places among the rivals of a source's own targets."""
        own = slice(*np.searchsorted(self._inner.sources, [source, source + 1]))
        return places[own][self._is_arc[own] & (places[own] >= 0)]
