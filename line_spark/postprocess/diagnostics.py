"""One look at a trained order: its centre, its spread, and how its edges score."""

from dataclasses import dataclass

import numpy as np

from line_spark.errors import DivergedError
from line_spark.fs import Location
from line_spark.kernels.hashing import hashed
from line_spark.kernels.sparse import squares, unit
from line_spark.preprocess.edge_auc import InnerEdges, Wins, auc_of, count_wins
from line_spark.preprocess.graph import Adjacency, Column, Graph
from line_spark.preprocess.holdout import FEWEST_TO_SCORE
from line_spark.spark.packs import write_pack
from line_spark.spark.tasks import Crew
from line_spark.store.figures import Auc
from line_spark.train.model import Model

_UNMOVED = 0.1  # of the random start's length
_FEWEST_TRAINED_EDGES = 100


@dataclass(frozen=True)
class Survey:
    trained: Column
    untrained: int
    moved: float  # the share of the vertices that have an arc to learn from
    centre: np.ndarray  # (sides, dim): the mean unit vector
    likeness: float  # the mean cosine of neighbours' centred vectors
    trained_auc: Auc | None
    held_out_auc: Auc | None

    @property
    def spreads(self) -> np.ndarray:
        """The variance of each side's unit vectors."""
        return 1 - squares(self.centre)

    @property
    def spread(self) -> float:
        return float(self.spreads.max())


@dataclass(frozen=True)
class _PartSurvey:
    trained: Location
    trainable: int
    moved: int
    counts: np.ndarray  # (sides,): of the trained vertices
    totals: np.ndarray  # (sides, dim): of their unit vectors
    cosines: np.ndarray  # of some neighbours
    trained_wins: Wins
    held_out_wins: Wins


def survey(crew: Crew, given: Graph, without_held_out: Graph, model: Model) -> Survey:
    parts = crew.map(given.layout.parts, _survey_part, given, without_held_out, model)
    counts = np.sum([part.counts for part in parts], axis=0)
    totals = np.sum([part.totals for part in parts], axis=0)
    cosines = np.concatenate([part.cosines for part in parts])
    return Survey(
        trained=[part.trained for part in parts],
        untrained=given.layout.vertices - int(counts.sum()),
        moved=sum(part.moved for part in parts) / sum(part.trainable for part in parts),
        centre=(totals / np.maximum(counts, 1)[:, None]).astype(np.float32),
        likeness=float(cosines.sum() / max(len(cosines), 1)),
        trained_auc=auc_of([part.trained_wins for part in parts], _FEWEST_TRAINED_EDGES),
        held_out_auc=auc_of([part.held_out_wins for part in parts], FEWEST_TO_SCORE),
    )


def _survey_part(
    part: int, folder: Location, given: Graph, without_held_out: Graph, model: Model
) -> _PartSurvey:
    vectors, lists = model.vectors(part), given.adjacency(part)
    contexts = model.contexts(part) if model.start.order == 2 else vectors
    if not all(np.isfinite(rows.sum(dtype=np.float32)) for rows in (vectors, contexts)):
        raise DivergedError(
            "Training diverged: some vectors are not finite. Lower --learning-rate."
        )
    trainable = lists.total(lists.outgoing) > 0 if model.start.order == 2 else lists.counts > 0
    moved = trainable & _has_moved(model, part, vectors)
    trained = moved & (squares(vectors) > 0)  # in a complete graph, first order shrinks to nothing
    directions, sides = unit(vectors), given.part(part, "side")["side"]
    members = np.array([trained & (sides == side) for side in range(1 + given.two_sided)])
    totals = members.astype(np.float32) @ directions

    inner, hashes = InnerEdges.of(given, part, lists), _neighbour_hashes(lists)
    is_held_out = without_held_out.adjacency(part).outgoing[inner.entries] == 0
    trained_edges = inner.sample(~is_held_out, given.layout.parts)
    held_out_edges = inner.sample(is_held_out, given.layout.parts)

    def wins(ends: tuple[np.ndarray, np.ndarray]) -> Wins:
        return count_wins(inner, ends, vectors[ends[0]], contexts[ends[1]], hashes)

    both = trained[trained_edges[0]] & trained[trained_edges[1]]
    mean = totals.sum(axis=0) / max(1, int(trained.sum()))
    centred = [unit(directions[end[both]] - mean) for end in trained_edges]
    return _PartSurvey(
        trained=write_pack(folder, [{"trained": trained}]),
        trainable=int(trainable.sum()),
        moved=int(moved.sum()),
        counts=members.sum(axis=1),
        totals=totals.astype(float),
        cosines=np.einsum("ij,ij->i", *centred),
        trained_wins=wins(trained_edges),
        held_out_wins=wins(held_out_edges),
    )


def _has_moved(model: Model, part: int, vectors: np.ndarray) -> np.ndarray:
    start = np.zeros(vectors.shape, np.float32)
    model.start.random(part, np.arange(len(vectors)), start)
    length = squares(start)
    start -= vectors
    return squares(start) > _UNMOVED**2 * length


def _neighbour_hashes(lists: Adjacency) -> np.ndarray:
    return np.add.reduceat(hashed(lists.neighbours), lists.bounds[:-1])
