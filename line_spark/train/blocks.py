"""Parameter blocks: runs of partitions whose rows of the model are kept and merged together.

The model's row for vertex v is `tables * v`, and its context, if it has one, is the next row. So a
block's rows are one range. There are never more blocks than shards, however large the graph.
"""

from dataclasses import dataclass

import numpy as np

from line_spark.preprocess.graph import Partitioning


@dataclass(frozen=True)
class ParameterBlocks:
    partitioning: Partitioning
    count: int

    @property
    def _first_partitions(self) -> np.ndarray:
        return np.arange(self.count + 1) * self.partitioning.count // self.count

    @property
    def first_vertices(self) -> np.ndarray:
        """Of each block, and then the count of all."""
        return np.minimum(
            self._first_partitions * self.partitioning.size, self.partitioning.vertices
        )

    def partitions(self, block: int) -> range:
        return range(*self._first_partitions[block : block + 2])

    def span(self, block: int) -> np.ndarray:
        """The numbers of a block's vertices."""
        return np.arange(*self.first_vertices[block : block + 2], dtype=np.int32)

    def of_partitions(self, partitions: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self._first_partitions, partitions, "right") - 1

    def locate(self, partition: int) -> tuple[int, slice]:
        """A partition's block, and its vertices among the block's."""
        block, first = int(self.of_partitions(partition)), self.partitioning.first
        start = int(self.first_vertices[block])
        return block, slice(first(partition) - start, first(partition + 1) - start)
