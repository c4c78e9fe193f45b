"""One whole model, as it lies in the work folder. No process holds all of it."""

from dataclasses import dataclass

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.kernels.hashing import fill_uniform, stream
from line_spark.models import ModelKind
from line_spark.train.blocks import ParameterBlocks


@dataclass(frozen=True)
class Initializer:
    """The cold start of a model's rows: small random vectors, and contexts of zero.

    Under a softmax, a context starts as its vector does, which keeps the two comparable.
    """

    kind: ModelKind
    dim: int
    seed: int

    def fill(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Write the start of these rows of the model into zeros: float32, or the bits of float16."""
        vertices, tables = np.divmod(rows, np.int32(self.kind.tables))
        drawn = np.where((tables == 0) | self.kind.is_softmax, vertices, -1)
        fill_uniform(out, drawn, self.dim, stream(self.seed, self.kind.number))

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
    def kind(self) -> ModelKind:
        return self.initializer.kind

    def rows(self, partition: int) -> np.ndarray:
        """Each vertex's vector, followed by its context if it has one."""
        block, vertices = self.blocks.locate(partition)
        tables = self.kind.tables
        return self.stored[block].rows(tables * vertices.start, tables * vertices.stop).read()
