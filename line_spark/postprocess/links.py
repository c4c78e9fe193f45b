"""Finishing the link model: choosing its score on the held-out edges, and measuring its drift."""

import itertools
from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.kernels.quantize import as_floats
from line_spark.kernels.sparse import index_in, squares, unit
from line_spark.postprocess.diagnostics import Diagnostics, diagnose
from line_spark.preprocess.edge_auc import InnerEdges
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.holdout import FEWEST_TO_SCORE
from line_spark.preprocess.lookup import Lookup
from line_spark.records import take
from line_spark.spark.tasks import TaskRunner
from line_spark.store.link_score import LinkScore
from line_spark.store.tables import MODEL
from line_spark.store.version import Version
from line_spark.train.fit import TrainedModel, TrainingInput
from line_spark.train.model import Model

# The first of each is the default.
_POPULARITIES, _BLENDS = (0.8, 0.2, 0.5, 0.65, 0.95, 1.2, 1.6), (0.25, 0.0, 0.6)
_PARTITIONS, _CANDIDATES, _EDGES_AT_ONCE = 16, 2**14, 128
_TOP = 20  # the rank at which an edge counts half
_DRIFT_SAMPLE = 4000


@dataclass(frozen=True)
class LinkEmbedding:
    trained: TrainedModel
    diagnostics: Diagnostics
    score: LinkScore
    drift: float | None  # the median of 1 - cosine to the parent

    def columns(self, raw: dict[str, np.ndarray], degrees: np.ndarray) -> dict[str, np.ndarray]:
        """`query` and `target`, from the raw columns of some vertices."""
        names = self.trained.model.kind.columns
        return self.score.columns(as_floats(raw[names[0]]), as_floats(raw[names[-1]]), degrees)


def finish_links(tasks: TaskRunner, job: TrainingInput, trained: TrainedModel) -> LinkEmbedding:
    """A refresh keeps its parent's score, so that scores can be compared from night to night."""
    model, held_out = trained.model, job.without_held_out.held_out or []
    diagnostics = diagnose(tasks, job.graph, held_out, model)
    if job.diff and (before := job.diff.parent.manifest.links):
        (drift,) = tasks.map("measure drift", 1, _drift, job.graph, model, job.diff.parent)
        return LinkEmbedding(trained, diagnostics, before.score, drift)
    assert job.plan.links
    blends = _BLENDS if model.kind.tables == 2 else (0.0,)
    scores = [
        LinkScore(job.plan.links.temperature, popularity, blend)
        for blend in blends
        for popularity in _POPULARITIES
    ]
    count = min(job.graph.partitions, _PARTITIONS)
    gains = tasks.map("choose the link score", count, _gains, job.graph, held_out, model, scores)
    return LinkEmbedding(trained, diagnostics, scores[surely_best(np.hstack(gains))], None)


def surely_best(gains: np.ndarray) -> int:
    """The row of (scores, edges) that leads the first by most, less half a standard error."""
    if gains.shape[1] < FEWEST_TO_SCORE:
        return 0
    leads = gains - gains[0]
    return int(np.argmax(leads.mean(axis=1) - leads.std(axis=1) / 2 / np.sqrt(gains.shape[1])))


def _gains(
    partition: int, graph: Graph, held_out: list[StoredArray], model: Model, scores: list[LinkScore]
) -> np.ndarray:
    """(scores, edges): about each held-out edge's part in the mean recall of the sources."""
    vertices, stored = graph.vertices(partition), model.rows(partition)
    inner = InnerEdges.of(graph.lists(partition), vertices)
    is_arc = inner.is_forward | (not graph.two_sided and not graph.directed)
    chosen = is_arc & np.isin(inner.entries, held_out[partition].read())
    sources, targets = inner.sources[chosen], inner.targets[chosen]
    if not len(sources):
        return np.empty((len(scores), 0))
    candidates = np.flatnonzero(vertices.sides == graph.two_sided).astype(np.int32)
    rivals = candidates[:_CANDIDATES]
    places = index_in(inner.targets, rivals)
    popularity = np.log(vertices.degrees).astype(np.float32)

    def directions(score: LinkScore, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, tables = model.kind.tables * which, model.kind.tables
        return score.directions(as_floats(stored[first]), as_floats(stored[first + tables - 1]))

    ranks = np.empty((len(scores), len(sources)))
    for _, alike in itertools.groupby(enumerate(scores), lambda each: each[1].blend):
        numbered = list(alike)
        score = numbered[0][1]
        queries = directions(score, sources)[0] / np.float32(score.temperature)
        true = np.einsum("ij,ij->i", queries, directions(score, targets)[1])
        others = directions(score, rivals)[1]
        for first in range(0, len(sources), _EDGES_AT_ONCE):
            some = slice(first, first + _EDGES_AT_ONCE)
            leads = queries[some] @ others.T - true[some, None]
            for lead, source in zip(leads, sources[some], strict=True):
                own = slice(*np.searchsorted(inner.sources, [source, source + 1]))
                lead[places[own][is_arc[own] & (places[own] >= 0)]] = -np.inf
                lead[rivals == source] = -np.inf
            behind = popularity[targets[some], None] - popularity[rivals]
            for number, each in numbered:
                ranks[number, some] = np.count_nonzero(leads > each.popularity * behind, axis=1)
    top = max(1, _TOP * len(rivals) / len(candidates) / graph.partitions)  # among these rivals
    return 1 / (1 + ranks / top) / vertices.counts[sources]


def _drift(partition: int, graph: Graph, model: Model, parent: Version) -> float | None:
    vertices = graph.vertices(partition)
    sample = np.arange(min(len(vertices), _DRIFT_SAMPLE))
    before = Lookup(parent, take(vertices, sample)).column(MODEL, model.kind.columns[0])
    rows = as_floats(model.rows(partition)[model.kind.tables * sample])
    cosines = np.einsum("ij,ij->i", unit(rows), unit(before))[squares(before) > 0]
    return max(0.0, 1 - float(np.median(cosines))) if len(cosines) else None
