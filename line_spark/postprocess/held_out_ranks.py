"""How the held-out edges rank under each of several link scores, so that one can be chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from line_spark.kernels.quantize import as_floats
from line_spark.kernels.sparse import group_by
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


class LinkRows:
    """A partition's rows of the link model."""

    def __init__(self, model: Model, partition: int) -> None:
        self._rows, self._tables = model.rows(partition), model.kind.tables

    def directions(self, score: LinkScore, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first = self._tables * which
        vectors, contexts = self._rows[first], self._rows[first + self._tables - 1]
        return score.directions(as_floats(vectors), as_floats(contexts))


@dataclass(frozen=True)
class _Rivals:
    """The vertices of one type among which a true target is ranked."""

    vertices: np.ndarray  # ascending
    directions: np.ndarray  # as targets
    top: float  # the rank among them at which an edge counts half


class Ranker:
    """For one partition. Vertices are named by their index in it."""

    def __init__(self, partition: int, graph: Graph, model: Model) -> None:
        self.vertices, self._partitions = graph.vertices(partition), graph.partitions
        self._rows = LinkRows(model, partition)
        self._inner = InnerEdges.of(graph.lists(partition), self.vertices)
        self._is_arc = self._inner.segment.outgoing[self._inner.entries] > 0
        self._rivals: dict[tuple[int, float], _Rivals] = {}

    def ends_of(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sources and targets of these entries' arcs. One between two types is given once."""
        inner = self._inner
        within_type = inner.sides[inner.sources] == inner.sides[inner.targets]
        asked = np.isin(inner.entries, entries) & self._is_arc & (inner.is_forward | within_type)
        return inner.sources[asked], inner.targets[asked]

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
        (sources, targets), directions = ends, self._rows.directions
        gains = np.empty((len(POPULARITIES), len(sources)))
        for side, own in group_by(self.vertices.sides[targets]):
            rivals = self._rivals_of(side, score)
            for some in (own[each] for each in row_groups(len(own), _EDGES_AT_ONCE)):
                queries = directions(score, sources[some])[0] / np.float32(score.temperature)
                queries = queries if operator is None else queries @ operator
                true = np.einsum("ij,ij->i", queries, directions(score, targets[some])[1])
                leads = queries @ rivals.directions.T - true[:, None]
                for lead, source in zip(leads, sources[some], strict=True):
                    lead[self._left_out(source, rivals.vertices)] = -np.inf
                behind = popularity[targets[some], None] - popularity[rivals.vertices]
                behind = behind.astype(np.float32)
                for number, weight in enumerate(POPULARITIES):
                    ranks = np.count_nonzero(leads > np.float32(weight) * behind, axis=1)
                    gains[number, some] = 1 / (1 + ranks / rivals.top)
        return gains / self.vertices.counts[sources]

    def _rivals_of(self, side: int, score: LinkScore) -> _Rivals:
        """Kept, since every relation that ends at this type asks for them several times."""
        if (key := (side, score.blend)) not in self._rivals:
            candidates = np.flatnonzero(self.vertices.sides == side)
            chosen = candidates[:_CANDIDATES]
            top = max(1, _TOP * len(chosen) / len(candidates) / self._partitions)
            self._rivals[key] = _Rivals(chosen, self._rows.directions(score, chosen)[1], top)
        return self._rivals[key]

    def _left_out(self, source: int, rivals: np.ndarray) -> np.ndarray:
        """The places among the rivals of a source and of its own targets."""
        own = slice(*np.searchsorted(self._inner.sources, [source, source + 1]))
        linked = np.append(self._inner.targets[own][self._is_arc[own]], source)
        places = np.minimum(np.searchsorted(rivals, linked), len(rivals) - 1)
        return places[rivals[places] == linked]
