"""Rotating a refresh's vectors onto the parent's, by orthogonal Procrustes."""

from dataclasses import dataclass, replace

import numpy as np

from line_spark.postprocess.diagnostics import median_drift
from line_spark.postprocess.embedding import OrderEmbedding, PartitionEmbedding
from line_spark.preprocess.diff import GraphDiff
from line_spark.preprocess.lookup import Lookup
from line_spark.records import take
from line_spark.spark.tasks import TaskRunner
from line_spark.store.tables import EMBEDDINGS

_PARTITIONS = 4  # each is a large random sample of the vertices, and sends the driver a matrix
_VERTICES_IN_A_PARTITION, _DRIFTS_IN_A_PARTITION = 2**15, 2000


@dataclass(frozen=True)
class _Overlap:
    products: np.ndarray  # (dim, dim): of tonight's vectors and the parent's
    sample: np.ndarray  # (vertices, dim): tonight's vectors of some vertices that the parent has
    sample_before: np.ndarray


def align(tasks: TaskRunner, embedding: OrderEmbedding, diff: GraphDiff) -> OrderEmbedding:
    count = min(embedding.graph.partitions, _PARTITIONS)
    overlaps = tasks.map("align to the parent", count, _overlap, embedding, diff)
    products = np.sum([each.products for each in overlaps], axis=0)
    # The small identity leaves alone the directions that too few vertices pin down.
    left, _, right = np.linalg.svd(products + 1e-3 * np.eye(len(products)))
    rotation = (left @ right).astype(np.float32)
    rotated = np.concatenate([each.sample @ rotation for each in overlaps])
    drift = median_drift(rotated, np.concatenate([each.sample_before for each in overlaps]))
    transform = replace(embedding.transform, rotation=rotation)
    return replace(embedding, transform=transform, drift=1.0 if drift is None else drift)


def _overlap(partition: int, embedding: OrderEmbedding, diff: GraphDiff) -> _Overlap:
    vertices, orders = embedding.graph.vertices(partition), diff.parent.settings.orders
    count = min(len(vertices), _VERTICES_IN_A_PARTITION)
    status = take(diff.status[partition].read(), np.arange(count))
    vertices = take(vertices, np.arange(count))
    rows = PartitionEmbedding(embedding, partition).published(slice(0, count))
    vectors = Lookup(diff.parent, vertices).column(EMBEDDINGS, "vector")
    before = np.hsplit(vectors, len(diff.parent.part_lengths))[orders.index(embedding.order)]
    kept, sample = ~status.restarted, np.flatnonzero(status.known)[:_DRIFTS_IN_A_PARTITION]
    return _Overlap((rows[kept].T @ before[kept]).astype(float), rows[sample], before[sample])
