"""The features' part of `vector`: projected, centred, and smoothed over the graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from line_spark.array_files import Stored, StoredArray, store, store_array
from line_spark.config import Settings
from line_spark.features.encoding import fit_encoder, projected, vocabulary_size
from line_spark.features.join import Features, Joined
from line_spark.features.sample import Sample, draw_sample
from line_spark.fs import Location
from line_spark.kernels.quantize import dequantize, quantize
from line_spark.kernels.sparse import group_by, squares, unit
from line_spark.postprocess.diagnostics import median_drift
from line_spark.postprocess.smooth import LEAST_SPREAD_TO_CENTRE, take_steps
from line_spark.preprocess.edge_auc import InnerEdges
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.lookup import Lookup
from line_spark.records import concat, take
from line_spark.spark.shuffle import Inbox
from line_spark.spark.tasks import TaskRunner
from line_spark.store.feature_model import Encoder, FeatureModel
from line_spark.store.tables import EMBEDDINGS
from line_spark.store.transform import Transform
from line_spark.store.version import Version
from line_spark.train import smoother
from line_spark.train.plan import Plan

# There is a smoothing step for each of these that the mean cosine of neighbours exceeds.
_COSINES_FOR_STEPS = (0.03, 0.08)
_LIKENESSES, _LENGTHS = (0, 0.15), (0.4, 1.5)  # beside the length of all the orders together
_MEASURED_PARTITIONS, _FEWEST_EDGES, _DRIFT_SAMPLE = 4, 30, 4000


@dataclass(frozen=True)
class Encoded:
    """All that is fitted before training, since it needs only the features."""

    joined: Joined
    sample: Sample
    encoder: Stored[Encoder]
    transform: Transform


@dataclass(frozen=True)
class FeaturePart:
    encoded: Encoded
    likeness: float  # the mean cosine of neighbours' own features
    length: float  # beside an order's, which is one
    smoothed: list[StoredArray]  # by partition
    drift: float | None = None  # the median of 1 - cosine to the parent

    def reader(self, partition: int) -> Callable[[slice], np.ndarray]:
        """A function from some of a partition's vertices to their published rows."""
        stored, length = self.smoothed[partition].read(), np.float32(self.length)
        return lambda vertices: length * with_length_one(dequantize(stored[vertices]))


def with_length_one(rows: np.ndarray) -> np.ndarray:
    """Rows of zeros, which have no features within their reach, all get one direction."""
    rows[squares(rows) == 0] = 1
    return unit(rows)


def encode(
    tasks: TaskRunner, graph: Graph, joined: Joined, settings: Settings, parent: Version | None
) -> Encoded:
    sample, most = draw_sample(joined.features, settings.dim), vocabulary_size(settings.dim)
    arguments = tasks.folder, graph, sample, most, settings.dim, settings.seed, parent
    fitted = tasks.one_at_a_time.map("fit the features' projection", 1, _fit, *arguments)[0]
    return Encoded(joined, *fitted)


def _fit(
    _: int,
    folder: Location,
    graph: Graph,
    inbox: Inbox,
    most_features: int,
    dim: int,
    seed: int,
    parent: Version | None,
) -> tuple[Sample, Stored[Encoder], Transform]:
    sample, before = concat(inbox.records()), FeatureModel.of(parent) if parent else None
    encoder = fit_encoder(sample, dim, most_features, seed, before.encoder if before else None)
    rows, centre = projected(sample, encoder), np.zeros((len(graph.schema.types), dim), np.float32)
    for side, own in group_by(sample.sides):
        if before and side in before.regressions.sides:
            centre[side] = before.transform.centre[side]
        elif len(known := own[squares(rows[own]) > 0]):
            mean = rows[known].mean(axis=0)
            centre[side] = mean * (1 - mean @ mean > LEAST_SPREAD_TO_CENTRE)
    partitions = np.unique(sample.numbers // graph.partitioning.size).tolist()
    return (
        Sample(store(folder, "sample", 0, sample), partitions),
        store(folder, "encoder", 0, encoder),
        Transform(centre, before.transform.smoothing if before else 0),
    )


def own_rows(span: np.ndarray, features: Features, encoder: Encoder) -> np.ndarray:
    """The projected features of a run of vertices, or zeros."""
    rows = np.zeros((len(span), encoder.projection.shape[1]), np.float32)
    for places, some in features.within(span):
        rows[places] = projected(some, encoder)
    return rows


def smooth_features(
    tasks: TaskRunner,
    graph: Graph,
    encoded: Encoded,
    plan: Plan,
    settings: Settings,
    parent: Version | None,
) -> FeaturePart:
    """A vertex with no features takes its neighbours'. A refresh takes its parent's steps."""
    own = tasks.map(
        "project the features", graph.partitions, _project, tasks.folder, graph, encoded
    )
    cosines = np.concatenate([each.cosines for each in own])
    likeness = float(cosines.mean()) if len(cosines) else 0.0
    if not parent and settings.smooth != "off":
        steps = sum(likeness > least for least in _COSINES_FOR_STEPS)
        encoded = replace(encoded, transform=replace(encoded.transform, smoothing=steps))
    start = smoother.Start(graph, settings.dim, partial(_read, [each.rows for each in own]))
    done = smoother.run(tasks, plan, start, partial(take_steps, encoded.transform, False))
    before = parent.manifest.features if parent else None
    length = before.length if before else _length(cosines, len(settings.orders))
    part = FeaturePart(encoded, likeness, length, done.smoothed)
    if parent:
        return replace(part, drift=tasks.map("measure drift", 1, _drift, graph, part, parent)[0])
    return part


def _length(cosines: np.ndarray, orders: int) -> float:
    """Features that neighbours share are worth more than the edges alone, and noise must not be.

    Where too few edges can tell, they count as one order does.
    """
    if len(cosines) < _FEWEST_EDGES:
        return 1.0
    return round(float(np.interp(cosines.mean(), _LIKENESSES, _LENGTHS)) * orders**0.5, 2)


@dataclass(frozen=True)
class _Projected:
    rows: StoredArray  # centred and quantized
    cosines: np.ndarray  # along some edges that have features at both ends


def _project(partition: int, folder: Location, graph: Graph, encoded: Encoded) -> _Projected:
    vertices, span = graph.vertices(partition), graph.partitioning.span(partition)
    rows = own_rows(span, encoded.joined.features, encoded.encoder.read())
    rows, cosines = encoded.transform.centred(rows, vertices.sides), np.zeros(0)
    if partition < _MEASURED_PARTITIONS:
        inner, has_row = InnerEdges.of(graph.lists(partition), vertices), squares(rows) > 0
        # Two types may well be described in different words, so only one type's edges can tell.
        is_within = vertices.sides[inner.sources] == vertices.sides[inner.targets]
        sources, targets = inner.sample(is_within & has_row[inner.sources] & has_row[inner.targets])
        cosines = np.einsum("ij,ij->i", rows[sources], rows[targets])
    return _Projected(store_array(folder, "projected", partition, quantize(rows)), cosines)


def _read(stored: list[StoredArray], partition: int) -> np.ndarray:
    return stored[partition].read()


def _drift(partition: int, graph: Graph, part: FeaturePart, parent: Version) -> float | None:
    vertices = graph.vertices(partition)
    count = min(len(vertices), _DRIFT_SAMPLE)
    stored = Lookup(parent, take(vertices, np.arange(count)))
    rows = part.reader(partition)(slice(0, count))
    before = stored.column(EMBEDDINGS, "vector")[:, -rows.shape[1] :]
    return median_drift(unit(rows[stored.known]), unit(before[stored.known]))
