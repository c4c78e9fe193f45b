"""Finishing the link model: choosing its score on the held-out edges, and measuring its drift."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.kernels.quantize import as_floats
from line_spark.kernels.sparse import squares, unit
from line_spark.postprocess.diagnostics import Diagnostics, diagnose, median_drift
from line_spark.postprocess.held_out_ranks import PARTITIONS, POPULARITIES, Ranker, surely_best
from line_spark.postprocess.relation_scores import score_relations
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.lookup import Lookup
from line_spark.records import take
from line_spark.spark.tasks import TaskRunner
from line_spark.store.link_score import LinkScore
from line_spark.store.manifest import RelationSummary
from line_spark.store.tables import MODEL
from line_spark.store.version import Version
from line_spark.train.fit import TrainedModel, TrainingInput
from line_spark.train.model import Model

_BLENDS = (0.25, 0.0, 0.6)  # the default comes first
_DRIFT_SAMPLE = 4000


@dataclass(frozen=True)
class LinkEmbedding:
    trained: TrainedModel
    diagnostics: Diagnostics
    score: LinkScore
    drift: float | None  # the median of 1 - cosine to the parent
    operators: np.ndarray | None  # with several relations

    def continues(self, parent: Version) -> bool:
        """Whether each number of `query` and `target` means what it does in the parent."""
        before = parent.link_score(self.trained.model.kind)
        return before is not None and [*before.relations] == [*self.score.relations]

    def columns(
        self, raw: dict[str, np.ndarray], degrees: np.ndarray, in_weights: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        """`query` and `target`, from the raw columns of some vertices."""
        names = self.trained.model.kind.columns
        vectors, contexts = as_floats(raw[names[0]]), as_floats(raw[names[-1]])
        return self.score.columns(vectors, contexts, degrees, in_weights)


def finish_links(
    tasks: TaskRunner,
    job: TrainingInput,
    trained: TrainedModel,
    relations: dict[str, RelationSummary],
) -> LinkEmbedding:
    """A refresh keeps its parent's score, so that scores can be compared from night to night."""
    graph, model, held_out = job.graph, trained.model, job.without_held_out.held_out or []
    diagnostics, drift, operators = diagnose(tasks, graph, held_out, model), None, None
    if job.diff and (score := job.diff.parent.link_score(model.kind)):
        (drift,) = tasks.map("measure drift", 1, _drift, graph, model, job.diff.parent)
    else:
        assert job.plan.links
        score = _choose_score(tasks, graph, held_out, model, job.plan.links.temperature)
    if len(relations) > 1:
        score, operators = score_relations(tasks, graph, held_out, model, score, relations)
    else:
        score = replace(score, relations={})
    return LinkEmbedding(trained, diagnostics, score, drift, operators)


def _choose_score(
    tasks: TaskRunner, graph: Graph, held_out: list[StoredArray], model: Model, temperature: float
) -> LinkScore:
    blends = _BLENDS if model.kind.tables == 2 else (0.0,)
    scores, count = (
        [LinkScore(temperature, 0, each) for each in blends],
        min(graph.partitions, PARTITIONS),
    )
    gains = tasks.map("choose the link score", count, _gains, graph, held_out, model, scores)
    blend, popularity = [*itertools.product(blends, POPULARITIES)][surely_best(np.hstack(gains))]
    return LinkScore(temperature, popularity, blend)


def _gains(
    partition: int, graph: Graph, held_out: list[StoredArray], model: Model, scores: list[LinkScore]
) -> np.ndarray:
    ranker = Ranker(partition, graph, model)
    ends, popularity = ranker.ends_of(held_out[partition].read()), np.log(ranker.vertices.degrees)
    return np.vstack([ranker.gains(ends, score, popularity) for score in scores])


def _drift(partition: int, graph: Graph, model: Model, parent: Version) -> float | None:
    vertices = graph.vertices(partition)
    sample = np.arange(min(len(vertices), _DRIFT_SAMPLE))
    before = Lookup(parent, take(vertices, sample)).column(MODEL, model.kind.columns[0])
    rows = as_floats(model.rows(partition)[model.kind.tables * sample])
    known = squares(before) > 0
    return median_drift(unit(rows[known]), unit(before[known]))
