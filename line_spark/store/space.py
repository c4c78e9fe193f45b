"""How raw vectors become published ones: centred, smoothed and rotated, for each order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from line_spark.kernels.sparse import unit

_STRENGTH = np.float32(2)  # of the neighbours' mean, against the vertex's own vector


@dataclass(frozen=True)
class Space:
    centre: np.ndarray  # (sides, dim): subtracted from unit vectors
    smoothing: int  # steps
    rotation: np.ndarray | None = None

    def centred(self, raw: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Unit vectors; a zero row stands for "no vector" and stays zero."""
        rows = unit(raw)
        if not self.centre.any():
            return rows
        missing = ~raw.any(axis=1)
        for side, centre in enumerate(self.centre):
            np.subtract(rows, centre, out=rows, where=(~missing & (sides == side))[:, None])
        return unit(rows)

    def rotated(self, rows: np.ndarray, back: bool = False) -> np.ndarray:
        if self.rotation is None:
            return rows
        return rows @ (self.rotation.T if back else self.rotation)

    def to_json(self) -> dict[str, Any]:
        rotation = None if self.rotation is None else self.rotation.tolist()
        return {"centre": self.centre.tolist(), "smoothing": self.smoothing, "rotation": rotation}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Space":
        rotation = saved["rotation"] and np.array(saved["rotation"], np.float32)
        return cls(np.array(saved["centre"], np.float32), saved["smoothing"], rotation)


def blend(rows: np.ndarray, means: np.ndarray, smooth: bool) -> np.ndarray:
    """Give rows that are zero their neighbours' mean and, to smooth, add it to the others too.

    The mean is short where neighbours disagree, so such vertices are smoothed little.
    """
    if smooth:
        blended = unit(rows + _STRENGTH * means)
        cancelled = ~blended.any(axis=1)
        blended[cancelled] = rows[cancelled]
        return blended
    return np.where(rows.any(axis=1, keepdims=True), rows, unit(means))
