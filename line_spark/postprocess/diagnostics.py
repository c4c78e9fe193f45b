"""One look at a trained model: its centre, its spread, and how its edges score."""

from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray, writing
from line_spark.errors import DivergedError
from line_spark.fs import Location
from line_spark.kernels.quantize import as_floats
from line_spark.kernels.sparse import squares, unit
from line_spark.models import ORDERS
from line_spark.preprocess.edge_auc import InnerEdges, Wins, count_wins
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.holdout import FEWEST_TO_SCORE
from line_spark.records import add_up
from line_spark.spark.tasks import TaskRunner
from line_spark.store.figures import Auc
from line_spark.store.tables import row_groups
from line_spark.train.model import Model

_UNMOVED = 0.1  # of the random start's length
_FEWEST_TRAINED_EDGES = 100


@dataclass(frozen=True)
class Diagnostics:
    is_trained: list[StoredArray]  # by partition
    is_target: list[StoredArray]  # of an arc, if contexts matter
    untrained: int
    moved: float  # the share of the vertices that have an arc to learn from
    centre: np.ndarray  # (sides, dim): the mean unit vector
    context_centre: np.ndarray | None  # of the targets' contexts, in a directed graph
    neighbour_cosine: float  # the mean, of centred vectors
    trained_auc: Auc | None
    held_out_auc: Auc | None

    @property
    def spreads(self) -> np.ndarray:
        """The variance of each side's unit vectors."""
        return 1 - squares(self.centre)

    @property
    def spread(self) -> float:
        return float(max(self.spreads[self.centre.any(axis=1)], default=1))


@dataclass(frozen=True)
class _Sums:
    trainable: int
    moved: int
    trained: np.ndarray  # (sides,)
    directions: np.ndarray  # (sides, dim): of the trained vertices
    targets: np.ndarray  # (sides,): vertices with an incoming arc, if contexts matter
    contexts: np.ndarray  # (sides, dim): the directions of theirs
    neighbours: int
    neighbour_cosines: float


@dataclass(frozen=True)
class _PartitionDiagnostics:
    is_trained: StoredArray
    is_target: StoredArray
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
        is_target=[each.is_target for each in partitions],
        untrained=graph.partitioning.vertices - int(sums.trained.sum()),
        moved=sums.moved / sums.trainable,
        centre=_mean(sums.directions, sums.trained),
        context_centre=_mean(sums.contexts, sums.targets) if sums.targets.any() else None,
        neighbour_cosine=sums.neighbour_cosines / max(sums.neighbours, 1),
        trained_auc=trained_wins.auc_if_at_least(_FEWEST_TRAINED_EDGES),
        held_out_auc=held_out_wins.auc_if_at_least(FEWEST_TO_SCORE),
    )


def median_drift(rows: np.ndarray, before: np.ndarray) -> float | None:
    """The median of 1 - cosine between unit rows and the parent's, if there are any."""
    cosines = np.einsum("ij,ij->i", rows, before)
    return max(0.0, 1 - float(np.median(cosines))) if len(cosines) else None


def _mean(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return (totals / np.maximum(counts, 1)[:, None]).astype(np.float32)


def _diagnose(
    partition: int, folder: Location, graph: Graph, held_out: list[StoredArray], model: Model
) -> _PartitionDiagnostics:
    lists, vertices, rows = graph.lists(partition), graph.vertices(partition), model.rows(partition)
    is_trainable = lists.out_weights > 0 if model.kind.tables == 2 else vertices.counts > 0
    has_moved, is_trained = np.empty((2, len(vertices)), bool)
    sides = np.arange(len(graph.schema.types))[:, None]
    totals, contexts = np.zeros((2, len(sides), model.initializer.dim))
    has_contexts = graph.directed and model.kind == ORDERS[2]
    is_target = (vertices.sides == sides) & (has_contexts and lists.in_weights > 0)
    for group in row_groups(len(vertices)):
        own = as_floats(rows[model.kind.tables * group.start : model.kind.tables * group.stop])
        if not np.isfinite(own.sum()):
            raise DivergedError(
                "Training diverged: some vectors are not finite. Lower --learning-rate."
            )
        vectors = own[:: model.kind.tables]
        has_moved[group] = is_trainable[group] & _has_moved(model, lists.span[group], vectors)
        # In a complete graph, first order shrinks to nothing.
        is_trained[group] = has_moved[group] & (squares(vectors) > 0)
        totals += (is_trained[group] & (vertices.sides[group] == sides)) @ unit(vectors)
        if has_contexts:
            contexts += is_target[:, group] @ unit(own[1::2])

    def vectors_of(chosen: np.ndarray, table: int = 0) -> np.ndarray:
        return as_floats(rows[model.kind.tables * chosen + table])

    inner = InnerEdges.of(lists, vertices)
    is_held_out = np.isin(inner.entries, held_out[partition].read())
    trained_edges, held_out_edges = inner.sample(~is_held_out), inner.sample(is_held_out)
    trained_wins, held_out_wins = (
        count_wins(inner, ends, vectors_of(ends[0]), vectors_of(ends[1], model.kind.tables - 1))
        for ends in (trained_edges, held_out_edges)
    )
    mean = totals.sum(axis=0) / max(1, int(is_trained.sum()))
    both = is_trained[trained_edges[0]] & is_trained[trained_edges[1]]
    sources, targets = (unit(unit(vectors_of(end[both])) - mean) for end in trained_edges)
    sums = _Sums(
        trainable=int(is_trainable.sum()),
        moved=int(has_moved.sum()),
        trained=(is_trained & (vertices.sides == sides)).sum(axis=1),
        directions=totals,
        targets=is_target.sum(axis=1),
        contexts=contexts,
        neighbours=len(sources),
        neighbour_cosines=float((sources * targets).sum()),
    )
    with writing(folder, "masks", partition) as writer:
        masks = writer.add(is_trained), writer.add(is_target.any(axis=0))
    return _PartitionDiagnostics(*masks, sums, trained_wins, held_out_wins)


def _has_moved(model: Model, vertices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    start = model.initializer.rows(vertices * np.int32(model.kind.tables))
    length = squares(start)
    start -= vectors
    return squares(start) > _UNMOVED**2 * length
