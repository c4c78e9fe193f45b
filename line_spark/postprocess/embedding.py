"""One order's vectors, on their way from the model to the published table."""

from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.kernels.quantize import dequantize
from line_spark.kernels.sparse import squares, unit
from line_spark.postprocess.diagnostics import Diagnostics
from line_spark.preprocess.graph import Graph
from line_spark.store.transform import Transform, filled
from line_spark.train.fit import TrainedOrder


@dataclass(frozen=True)
class OrderEmbedding:
    graph: Graph
    trained: TrainedOrder
    diagnostics: Diagnostics
    transform: Transform
    smoothed: list[StoredArray] | None = None  # by partition; only filled in, if it has no steps
    diffused: list[StoredArray] | None = None
    drift: float | None = None  # the median of 1 - cosine to the parent

    def raw_tables(self, partition: int) -> list[np.ndarray]:
        """The vectors, which are zero for a vertex that training never moved, and any contexts."""
        tables = self.trained.model.tables(partition)
        self._clear_untrained(partition, tables[0])
        return tables

    def centred(self, partition: int) -> np.ndarray:
        vectors = self.trained.model.vectors(partition)
        self._clear_untrained(partition, vectors)
        return self.transform.centred(vectors, self.graph.vertices(partition).sides)

    def published(self, partition: int) -> np.ndarray:
        if not self.smoothed:
            rows = self.centred(partition)
        else:
            rows = dequantize(self.smoothed[partition].read())
            if self.diffused:
                rows = self.transform.combined(rows, dequantize(self.diffused[partition].read()))
            elif not self.transform.smoothing:  # trained rows need not have been rounded
                rows = filled(self.centred(partition), rows)
        # A vertex with no trained one within reach gets the average direction.
        average = self.diagnostics.centre.sum(axis=0, keepdims=True)
        rows[squares(rows) == 0] = unit(average if average.any() else average + 1)
        return self.transform.published(rows)

    def _clear_untrained(self, partition: int, vectors: np.ndarray) -> None:
        if self.diagnostics.untrained:
            vectors[~self.diagnostics.is_trained[partition].read()] = 0
