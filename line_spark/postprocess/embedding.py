"""One order's vectors, on their way from the model to the published table."""

from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.kernels.quantize import as_floats, dequantize, empty_quantized, quantize_into
from line_spark.kernels.sparse import squares, unit
from line_spark.postprocess.diagnostics import Diagnostics
from line_spark.preprocess.graph import Graph
from line_spark.store.tables import row_groups
from line_spark.store.transform import Transform, filled
from line_spark.train.fit import TrainedModel
from line_spark.train.model import Model


@dataclass(frozen=True)
class OrderEmbedding:
    graph: Graph
    trained: TrainedModel
    diagnostics: Diagnostics
    transform: Transform
    smoothed: list[StoredArray] | None = None  # by partition; only filled in, if it has no steps
    diffused: list[StoredArray] | None = None
    drift: float | None = None  # the median of 1 - cosine to the parent

    @property
    def order(self) -> int:
        return self.trained.model.kind.number

    def centred(self, partition: int) -> np.ndarray:
        """Quantized."""
        own = PartitionEmbedding(self, partition)
        rows = empty_quantized(len(own.sides), self.trained.model.initializer.dim)
        for group in row_groups(len(rows)):
            quantize_into(own.centred(group), rows[group])
        return rows


class RawRows:
    """A partition's rows of one model, as float16. A vector is zero if training never moved it."""

    def __init__(self, model: Model, diagnostics: Diagnostics, partition: int) -> None:
        self._kind, self._rows = model.kind, model.rows(partition)
        self.is_trained = diagnostics.is_trained[partition].read()

    def table(self, table: int, vertices: slice) -> np.ndarray:
        rows = self._rows[table :: self._kind.tables][vertices].copy()
        if table == 0:
            rows[~self.is_trained[vertices]] = 0
        return rows

    def columns(self, vertices: slice) -> dict[str, np.ndarray]:
        return {name: self.table(table, vertices) for table, name in enumerate(self._kind.columns)}


class PartitionEmbedding:
    """It holds a partition's rows as they are stored, and widens a few vertices' at a time."""

    def __init__(self, embedding: OrderEmbedding, partition: int) -> None:
        self.raw = RawRows(embedding.trained.model, embedding.diagnostics, partition)
        self.sides, self._transform = embedding.graph.vertices(partition).sides, embedding.transform
        self._is_target = None
        if embedding.transform.context_centre is not None:
            self._is_target = embedding.diagnostics.is_target[partition].read()
        self._smoothed = embedding.smoothed[partition].read() if embedding.smoothed else None
        self._diffused = embedding.diffused[partition].read() if embedding.diffused else None
        average = embedding.diagnostics.centre.sum(axis=0, keepdims=True)
        self._average = unit(average if average.any() else average + 1)

    def centred(self, vertices: slice) -> np.ndarray:
        vectors, contexts = as_floats(self.raw.table(0, vertices)), None
        if self._is_target is not None:  # any other vertex's context was only ever a negative
            contexts = as_floats(self.raw.table(1, vertices)) * self._is_target[vertices, None]
        return self._transform.centred(vectors, self.sides[vertices], contexts)

    def published(self, vertices: slice) -> np.ndarray:
        if self._smoothed is None:
            rows = self.centred(vertices)
        else:
            rows = dequantize(self._smoothed[vertices])
            if self._diffused is not None:
                rows = self._transform.combined(rows, dequantize(self._diffused[vertices]))
            elif not self._transform.smoothing:  # trained rows need not have been rounded
                rows = filled(self.centred(vertices), rows)
        rows[squares(rows) == 0] = self._average  # no trained vertex is within its reach
        return self._transform.published(rows)
