"""How raw vectors become published ones: centred, smoothed and rotated, for each order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from line_spark.kernels.sparse import squares, unit
from line_spark.store.version import Version

_STRENGTH = np.float32(2)  # of the neighbours' mean, against the vertex's own vector


@dataclass(frozen=True)
class Transform:
    centre: np.ndarray  # (sides, dim): subtracted from unit vectors
    smoothing: int  # steps
    rotation: np.ndarray | None = None

    def centred(self, raw: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Unit vectors; a zero row stands for "no vector" and stays zero."""
        rows = unit(raw)
        if not self.centre.any():
            return rows
        present = squares(rows) > 0
        for side, centre in enumerate(self.centre):
            np.subtract(rows, centre, out=rows, where=(present & (sides == side))[:, None])
        return unit(rows, out=rows)

    def rotated(self, rows: np.ndarray, back: bool = False) -> np.ndarray:
        if self.rotation is None:
            return rows
        return rows @ (self.rotation.T if back else self.rotation)

    def to_json(self) -> dict[str, Any]:
        rotation = None if self.rotation is None else self.rotation.tolist()
        return {"centre": self.centre.tolist(), "smoothing": self.smoothing, "rotation": rotation}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Transform":
        rotation = saved["rotation"] and np.array(saved["rotation"], np.float32)
        return cls(np.array(saved["centre"], np.float32), saved["smoothing"], rotation)


def transforms_of(version: Version) -> dict[int, Transform]:
    """By order."""
    saved = version.space_file.read_json()
    return {int(order): Transform.from_json(each) for order, each in saved.items()}


def save_transforms(version: Version, transforms: dict[int, Transform]) -> None:
    version.space_file.write_json({order: each.to_json() for order, each in transforms.items()})


def filled(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Give the rows that are zero the others' direction, in place."""
    missing = squares(rows) == 0
    rows[missing] = unit(others[missing])
    return rows


def smoothed(rows: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The neighbours' mean is short where they disagree, so such vertices are smoothed little."""
    blended = _STRENGTH * means
    blended += rows
    return filled(unit(blended, out=blended), rows)
