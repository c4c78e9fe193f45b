"""One look at a trained order: its centre, its spread, and how its edges score."""

from dataclasses import dataclass

import numpy as np

from line_spark.errors import GateError, LineError
from line_spark.exchange.packs import write_pack
from line_spark.exchange.tasks import Crew
from line_spark.graph.parts import Adjacency, Column, Graph
from line_spark.kernels.sparse import pair_keys, squares, unit
from line_spark.storage import Location
from line_spark.training.model import Model

_SAMPLED_EDGES = 20_000
_UNMOVED = 0.1  # of the random start's length


@dataclass(frozen=True)
class Survey:
    trained: Column
    untrained: int
    centre: np.ndarray  # (sides, dim): the mean unit vector
    likeness: float  # the mean cosine of neighbours' centred vectors
    auc: float | None  # None where the graph has too few non-edges to tell

    @property
    def spreads(self) -> np.ndarray:
        """The variance of each side's unit vectors."""
        return 1 - squares(self.centre)

    @property
    def spread(self) -> float:
        return float(self.spreads.max())


def survey(crew: Crew, graph: Graph, model: Model) -> Survey:
    trained, *sums = zip(*crew.map(graph.layout.parts, _survey_part, graph, model), strict=True)
    totals, counts, moments, contests = (np.sum(each, axis=0) for each in sums)
    if not counts.any():
        raise GateError(
            "The quality gate failed: training moved no vector. Raise --samples or --learning-rate."
        )
    wins, tries, edges = contests
    return Survey(
        trained=trained,
        untrained=graph.layout.vertices - int(counts.sum()),
        centre=(totals / np.maximum(counts, 1)[:, None]).astype(np.float32),
        likeness=float(moments[0] / max(moments[1], 1)),
        auc=float(wins / tries) if tries >= max(200, edges / 4) else None,
    )


def _survey_part(part: int, folder: Location, graph: Graph, model: Model) -> tuple:
    raw, lists, sides = model.vectors(part), graph.adjacency(part), graph.part(part, "side")["side"]
    contexts = model.contexts(part) if model.start.order == 2 else raw
    if not (np.isfinite(raw.sum(dtype=np.float32)) and np.isfinite(contexts.sum(dtype=np.float32))):
        raise LineError("Training diverged: some vectors are not finite. Lower --learning-rate.")
    start = np.zeros(raw.shape, np.float32)
    model.start.random(part, np.arange(len(raw)), start)
    length = squares(start)
    start -= raw
    trained = (squares(start) > _UNMOVED**2 * length) & (squares(raw) > 0)
    if model.start.order == 2:
        trained &= lists.total(lists.outgoing) > 0
    rows = unit(raw, out=start)
    members = np.array([trained & (sides == side) for side in range(1 + graph.two_sided)])
    totals = members.astype(np.float32) @ rows

    sources, targets, shuffled = _sample_edges(graph, part, lists, sides)
    both = trained[sources] & trained[targets]
    mean = totals.sum(axis=0) / max(1, int(trained.sum()))
    ends = (unit(rows[end[both]] - mean) for end in (sources, targets))
    moments = np.array([np.einsum("ij,ij->", *ends), both.sum()])
    valid = shuffled >= 0
    margins = np.einsum(
        "ij,ij->i", raw[sources[valid]], contexts[targets[valid]] - contexts[shuffled[valid]]
    )
    contest = np.array([(np.sign(margins).sum() + len(margins)) / 2, len(margins), len(sources)])
    return (
        write_pack(folder, [{"trained": trained}]),
        totals.astype(float),
        members.sum(axis=1),
        moments,
        contest,
    )


def _sample_edges(
    graph: Graph, part: int, lists: Adjacency, sides: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Arcs within the part, which is a random sample of vertices, and a non-edge for each or -1.

    A non-edge takes the target of another sampled arc, so it has like degrees.
    """
    span, random = graph.layout.span(part), np.random.default_rng(part)
    inside = (lists.neighbours >= span[0]) & (lists.neighbours <= span[-1]) & (lists.outgoing > 0)
    sources, targets = lists.owners[inside], lists.neighbours[inside] - span[0]
    edges = pair_keys(sources, targets)
    chosen = random.permutation(np.flatnonzero(sides[sources] == 0))[
        : _SAMPLED_EDGES // graph.layout.parts + 100
    ]
    sources, targets = sources[chosen], targets[chosen]
    shuffled = random.permutation(targets)
    keys = pair_keys(sources, shuffled)
    is_edge = edges[np.minimum(np.searchsorted(edges, keys), len(edges) - 1)] == keys
    return sources, targets, np.where(is_edge | (shuffled == sources), -1, shuffled)
