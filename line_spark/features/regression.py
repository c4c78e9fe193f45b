"""Predicting a vertex's vectors from its features alone, by a ridge regression for each type."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.parquet as pq

from line_spark.features.encoding import Matrix, matrix_of
from line_spark.features.rows import FeatureRows
from line_spark.features.vector_part import Encoded, FeaturePart, with_length_one
from line_spark.kernels.sparse import group_by, unit
from line_spark.preprocess.graph import Graph
from line_spark.records import concat, take
from line_spark.spark.shuffle import Inbox, Message, Shuffle
from line_spark.spark.tasks import TaskRunner
from line_spark.store.feature_model import FeatureModel, Regressions
from line_spark.store.tables import EMBEDDINGS, MODEL, as_matrix, take_rows
from line_spark.store.version import Version

# Rows have length one, so a category of n vertices predicts n / (n + 1) of their mean's departure.
_PENALTY = np.float32(1)
_ITERATIONS = 12
_DEGREE_QUANTILE = 0.1  # a vertex without edges counts as this popular among its type


@dataclass(frozen=True)
class Predicted:
    vector: np.ndarray
    links: dict[str, np.ndarray]  # the link model's raw columns
    degrees: np.ndarray  # for the link score


def predict(rows: FeatureRows, model: FeatureModel, link_columns: tuple[str, ...]) -> Predicted:
    fitted, dim = model.regressions, model.encoder.projection.shape[1]
    outputs = np.empty((len(rows), fitted.intercepts.shape[1]), np.float32)
    matrix, places = matrix_of(rows, model.encoder), np.searchsorted(fitted.sides, rows.sides)
    for place, own in group_by(places):
        weights = fitted.weights[place].astype(np.float32)
        outputs[own] = matrix[own] @ weights + fitted.intercepts[place]
    parts = np.hsplit(outputs, outputs.shape[1] // dim)
    published = len(parts) - len(link_columns)
    parts[:published] = map(with_length_one, parts[:published])
    parts[published - 1] *= np.float32(model.length)
    links = dict(zip(link_columns, parts[published:], strict=True))
    return Predicted(np.hstack(parts[:published]), links, fitted.degrees[places])


@dataclass(frozen=True)
class _Targets:
    rows: np.ndarray  # `vector`, and then the raw link rows at length one; float16
    degrees: np.ndarray


def fit_and_save(
    tasks: TaskRunner, graph: Graph, part: FeaturePart, version: Version, links: tuple[str, ...]
) -> None:
    """Fit the sample's features to the vectors that have just been written for it."""
    encoded = part.encoded
    targets = Shuffle(len(encoded.sample.partitions), _send_targets, graph, encoded, version, links)
    tasks.one_at_a_time.map("fit vectors to the features", 1, _fit, part, targets, version)


def _send_targets(
    sender: int, graph: Graph, encoded: Encoded, version: Version, links: tuple[str, ...]
) -> Iterator[Message]:
    partition = encoded.sample.partitions[sender]
    numbers = encoded.sample.rows.arrays["numbers"].read()
    partitions, places = np.divmod(numbers, graph.partitioning.size)
    places = places[partitions == partition]

    def read(table: str, name: str) -> np.ndarray:
        with version.file(table, partition).reader() as stream:  # it has no manifest yet
            return as_matrix(take_rows(pq.ParquetFile(stream), places, [name])[name], np.float16)

    raw = [unit(read(MODEL, name).astype(np.float32)) for name in links]
    rows = np.hstack([read(EMBEDDINGS, "vector"), *raw]).astype(np.float16)
    yield Message(0, _Targets(rows, graph.vertices(partition).degrees[places]))


def _fit(_: int, part: FeaturePart, inbox: Inbox, version: Version) -> None:
    encoded = part.encoded
    sample, encoder = encoded.sample.rows.read(), encoded.encoder.read()
    targets, matrix = concat(inbox.records()), matrix_of(sample, encoder)
    parts, by_type = targets.rows.shape[1] // encoder.projection.shape[1], []
    for side, own in group_by(sample.sides):
        theirs, inputs = take(targets, own), matrix[own]
        mean = theirs.rows.mean(axis=0, dtype=float).astype(np.float32)
        pieces = zip(np.hsplit(theirs.rows, parts), np.split(mean, parts), strict=True)
        weights = [ridge(inputs, rows - centre).astype(np.float16) for rows, centre in pieces]
        degree = np.quantile(theirs.degrees, [_DEGREE_QUANTILE])
        by_type.append(Regressions(np.array([side]), np.hstack(weights)[None], mean[None], degree))
    FeatureModel(encoder, encoded.transform, concat(by_type), part.length).save(version)


def ridge(inputs: Matrix, targets: np.ndarray) -> np.ndarray:
    """By preconditioned conjugate gradients, for all the targets' columns at once."""

    def dots(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", one, other) + np.float32(1e-30)

    squared = inputs**2 if isinstance(inputs, np.ndarray) else inputs.power(2)
    diagonal = np.asarray(squared.sum(axis=0)).reshape(-1, 1) + _PENALTY
    residual = inputs.T @ targets
    weights, direction = np.zeros_like(residual), residual / diagonal
    size = dots(residual, direction)
    for _ in range(_ITERATIONS):
        change = inputs.T @ (inputs @ direction) + _PENALTY * direction
        step = size / dots(direction, change)
        weights += step * direction
        residual -= step * change
        scaled = residual / diagonal
        size, before = dots(residual, scaled), size
        direction = scaled + size / before * direction
    return weights
