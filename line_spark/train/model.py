"""One order's whole model, as it lies in the work folder. No process holds all of it."""

from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.kernels.hashing import fill_uniform, stream
from line_spark.train.blocks import ParameterBlocks


@dataclass(frozen=True)
class Initializer:
    """The cold start of an order's rows: small random vectors, and contexts of zero."""

    order: int
    dim: int
    seed: int

    def fill(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Write the start of these rows of the model into zeros: float32, or the bits of float16."""
        vertices, tables = np.divmod(rows, np.int32(self.order))
        fill_uniform(
            out, np.where(tables == 0, vertices, -1), self.dim, stream(self.seed, self.order)
        )

    def rows(self, rows: np.ndarray) -> np.ndarray:
        out = np.zeros((len(rows), self.dim), np.float32)
        self.fill(rows, out)
        return out


@dataclass(frozen=True)
class Model:
    initializer: Initializer
    blocks: ParameterBlocks
    stored: list[StoredArray]  # every row of each block, as float16

    @property
    def order(self) -> int:
        return self.initializer.order

    def rows(self, partition: int) -> np.ndarray:
        """Each vertex's vector, followed in second order by its context."""
        block, vertices = self.blocks.locate(partition)
        return (
            self.stored[block].rows(self.order * vertices.start, self.order * vertices.stop).read()
        )
