"""A link score for each relation: its own popularity, and a linear operator on the queries.

The operator is a regression of the relation's targets on its sources. It keeps what in a query
predicts this kind of edge, and damps what only predicts the others.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.kernels.sparse import pair_keys
from line_spark.postprocess.bonuses import measure_bonuses
from line_spark.postprocess.held_out_ranks import (
    PARTITIONS,
    POPULARITIES,
    LinkRows,
    Ranker,
    surely_best,
)
from line_spark.preprocess.graph import Graph, RelationArcs
from line_spark.records import add_up
from line_spark.spark.tasks import TaskRunner
from line_spark.store.link_score import LinkScore, RelationScore
from line_spark.store.manifest import RelationSummary
from line_spark.train.model import Model

_STRENGTHS = (0.5, 0.0, 1.0)  # the default comes first
_EDGES = 2**16  # of a relation in a partition, at most, for the regression
_PRIOR_EDGES = 1000  # the weight of the assumption that the relation is like the others


@dataclass(frozen=True)
class _Moments:
    """Sums over a relation's edges, of their queries x and their targets y."""

    edges: int
    xx: np.ndarray
    xy: np.ndarray


def score_relations(
    tasks: TaskRunner,
    graph: Graph,
    held_out: list[StoredArray],
    model: Model,
    score: LinkScore,
    summaries: dict[str, RelationSummary],
) -> tuple[LinkScore, np.ndarray]:
    """The score with tonight's relations, and their operators as (relations, dim, dim).

    A relation that the score already has keeps its choices.
    """
    count, job = min(graph.partitions, PARTITIONS), (graph, held_out, model, score)
    moments = tasks.map("regress each relation", count, _moments, *job)
    fitted = np.array([_regression(add_up(each)) for each in zip(*moments, strict=True)])
    units = [each.total_weight * each.scale / each.edges for each in summaries.values()]
    names, chosen = [*summaries], dict(score.relations)
    if new := {at: units[at] for at, name in enumerate(names) if name not in chosen}:
        gains = tasks.map("choose each relation's score", count, _gains, *job, fitted, new)
        choices = [*itertools.product(_STRENGTHS, POPULARITIES)]
        for at, own in zip(new, zip(*gains, strict=True), strict=True):
            strength, popularity = choices[surely_best(np.hstack(own))]
            chosen[names[at]] = RelationScore(popularity, strength, units[at])
    measured = zip(names, units, measure_bonuses(tasks, graph, count), strict=True)
    relations = {
        name: replace(chosen[name], unit=unit, bonuses=bonuses) for name, unit, bonuses in measured
    }
    operators = [_operator(fitted[at], relations[name].strength) for at, name in enumerate(names)]
    return replace(score, relations=relations), np.array(operators)


def _moments(
    partition: int, graph: Graph, held_out: list[StoredArray], model: Model, score: LinkScore
) -> list[_Moments]:
    rows, arcs = LinkRows(model, partition), graph.relation_arcs(partition)
    trained = ~_are_held_out(arcs, partition, graph, held_out)
    moments = []
    for relation in range(len(graph.schema.relations)):
        own = np.flatnonzero(trained & (arcs.relations == relation))[:_EDGES]
        x = rows.directions(score, arcs.sources[own])[0]
        y = rows.directions(score, arcs.targets[own])[1]
        moments.append(_Moments(len(own), x.T @ x, x.T @ y))
    return moments


def _are_held_out(
    arcs: RelationArcs, partition: int, graph: Graph, held_out: list[StoredArray]
) -> np.ndarray:
    segment, entries = graph.segment(partition), held_out[partition].read()
    targets = segment.neighbours[entries] - graph.partitioning.first(partition)
    return np.isin(
        pair_keys(arcs.sources, arcs.targets), pair_keys(segment.owners[entries], targets)
    )


def _regression(moments: _Moments) -> np.ndarray:
    """A ridge towards the identity, scaled so that queries keep their length on average."""
    identity = np.eye(len(moments.xx))
    if not np.trace(moments.xy) > 0:
        return identity.astype(np.float32)
    prior, cosine = _PRIOR_EDGES / len(identity) * identity, np.trace(moments.xy) / moments.edges
    fitted = np.linalg.solve(moments.xx + prior, moments.xy + cosine * prior)
    length = np.sqrt(np.trace(fitted.T @ moments.xx @ fitted) / np.trace(moments.xx))
    return (fitted / length).astype(np.float32)


def _operator(fitted: np.ndarray, strength: float) -> np.ndarray:
    identity = np.eye(len(fitted), dtype=np.float32)
    return identity + np.float32(strength) * (fitted - identity)


def _gains(
    partition: int,
    graph: Graph,
    held_out: list[StoredArray],
    model: Model,
    score: LinkScore,
    fitted: np.ndarray,
    units: dict[int, float],
) -> list[np.ndarray]:
    """For each relation that has a unit here, (choices, its held-out edges)."""
    ranker, arcs = Ranker(partition, graph, model), graph.relation_arcs(partition)
    is_held_out, gains = _are_held_out(arcs, partition, graph, held_out), []
    for relation, unit in units.items():
        own = is_held_out & (arcs.relations == relation)
        ends = arcs.sources[own], arcs.targets[own]
        # Less the edge itself, whose weight would otherwise tell that it is the true target.
        counted = np.bincount(ends[1], minlength=len(arcs.in_weights)) * unit
        in_weights = np.maximum(arcs.in_weights[:, relation] - counted, 0)
        popularity = RelationScore(0, 0, unit).log_degrees(in_weights)
        operators = (_operator(fitted[relation], strength) for strength in _STRENGTHS)
        gains.append(np.vstack([ranker.gains(ends, score, popularity, each) for each in operators]))
    return gains
