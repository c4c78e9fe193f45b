"""One look at a trained order: its centre, its spread, and how its edges score."""

from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray, store_array
from line_spark.errors import DivergedError
from line_spark.fs import Location
from line_spark.kernels.sparse import squares, unit
from line_spark.preprocess.edge_auc import InnerEdges, Wins, count_wins
from line_spark.preprocess.graph import Graph, PartitionLists
from line_spark.preprocess.holdout import FEWEST_TO_SCORE
from line_spark.records import add_up
from line_spark.spark.tasks import TaskRunner
from line_spark.store.figures import Auc
from line_spark.train.model import Model

_UNMOVED = 0.1  # of the random start's length
_FEWEST_TRAINED_EDGES = 100


@dataclass(frozen=True)
class Diagnostics:
    is_trained: list[StoredArray]  # by partition
    untrained: int
    moved: float  # the share of the vertices that have an arc to learn from
    centre: np.ndarray  # (sides, dim): the mean unit vector
    neighbour_cosine: float  # the mean, of centred vectors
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
class _Sums:
    trainable: int
    moved: int
    trained: np.ndarray  # (sides,)
    directions: np.ndarray  # (sides, dim): of the trained vertices
    neighbours: int
    neighbour_cosines: float


@dataclass(frozen=True)
class _PartitionDiagnostics:
    is_trained: StoredArray
    sums: _Sums
    trained_wins: Wins
    held_out_wins: Wins


def diagnose(
    tasks: TaskRunner, graph: Graph, held_out: list[StoredArray], model: Model
) -> Diagnostics:
    """`graph` has all the edges, and `held_out` says which of its entries were not trained on."""
    partitions = tasks.map(
        "diagnose", graph.partitions, _diagnose, tasks.folder, graph, held_out, model
    )
    sums = add_up([each.sums for each in partitions])
    trained_wins = add_up([each.trained_wins for each in partitions])
    held_out_wins = add_up([each.held_out_wins for each in partitions])
    return Diagnostics(
        is_trained=[each.is_trained for each in partitions],
        untrained=graph.partitioning.vertices - int(sums.trained.sum()),
        moved=sums.moved / sums.trainable,
        centre=(sums.directions / np.maximum(sums.trained, 1)[:, None]).astype(np.float32),
        neighbour_cosine=sums.neighbour_cosines / max(sums.neighbours, 1),
        trained_auc=trained_wins.auc_if_at_least(_FEWEST_TRAINED_EDGES),
        held_out_auc=held_out_wins.auc_if_at_least(FEWEST_TO_SCORE),
    )


def _diagnose(
    partition: int, folder: Location, graph: Graph, held_out: list[StoredArray], model: Model
) -> _PartitionDiagnostics:
    lists, vertices, tables = (
        graph.lists(partition),
        graph.vertices(partition),
        model.tables(partition),
    )
    vectors, contexts = tables[0], tables[-1]
    if not all(np.isfinite(rows.sum(dtype=np.float32)) for rows in tables):
        raise DivergedError(
            "Training diverged: some vectors are not finite. Lower --learning-rate."
        )

    inner = InnerEdges.of(lists, vertices)
    is_held_out = np.isin(inner.entries, held_out[partition].read())
    trained_edges, held_out_edges = inner.sample(~is_held_out), inner.sample(is_held_out)
    trained_wins, held_out_wins = (
        count_wins(inner, ends, vectors[ends[0]], contexts[ends[1]])
        for ends in (trained_edges, held_out_edges)
    )

    is_trainable = lists.out_weights > 0 if model.order == 2 else vertices.counts > 0
    has_moved = is_trainable & _has_moved(model, lists, vectors)
    is_trained = has_moved & (
        squares(vectors) > 0
    )  # in a complete graph, first order shrinks to nothing
    by_side = np.array(
        [is_trained & (vertices.sides == side) for side in range(1 + graph.two_sided)]
    )
    directions = unit(vectors, out=vectors)
    totals = by_side.astype(np.float32) @ directions
    cosines = _centred_cosines(directions, totals.sum(axis=0), is_trained, *trained_edges)
    sums = _Sums(
        trainable=int(is_trainable.sum()),
        moved=int(has_moved.sum()),
        trained=by_side.sum(axis=1),
        directions=totals.astype(float),
        neighbours=len(cosines),
        neighbour_cosines=float(cosines.sum()),
    )
    stored = store_array(folder, "is-trained", partition, is_trained)
    return _PartitionDiagnostics(stored, sums, trained_wins, held_out_wins)


def _has_moved(model: Model, lists: PartitionLists, vectors: np.ndarray) -> np.ndarray:
    start = model.initializer.rows(lists.span * np.int32(model.order))
    length = squares(start)
    start -= vectors
    return squares(start) > _UNMOVED**2 * length


def _centred_cosines(
    directions: np.ndarray,
    total: np.ndarray,
    is_trained: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """Between the ends of those edges that have both trained."""
    mean, both = total / max(1, int(is_trained.sum())), is_trained[sources] & is_trained[targets]
    return np.einsum(
        "ij,ij->i", *(unit(directions[end[both]] - mean) for end in (sources, targets))
    )
