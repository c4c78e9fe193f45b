"""How raw vectors become published ones, for each order. docs/method.md gives the reasons.

centre -> a few smoothing steps -> diffusion -> the sum of those two -> whiten -> rotate
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from line_spark.kernels.smoothing import Blend
from line_spark.kernels.sparse import squares, unit
from line_spark.records import fields_of, from_json
from line_spark.store.version import Version

_STRENGTH = np.float32(2)  # of the neighbours' mean; any more and momentum would be unstable
_WEIGHT_FOR_A_STEP, _MOST_WEIGHT = 0.25, 3  # of the diffused vector, beside the smoothed one


@dataclass(frozen=True)
class Transform:
    centre: np.ndarray  # (sides, dim): subtracted from unit vectors
    smoothing: int  # steps
    diffusion: int = 0  # further steps, with momentum
    whitening: np.ndarray | None = None
    rotation: np.ndarray | None = None
    # As `centre`. With it, a vertex's context describes its incoming arcs beside its outgoing ones.
    context_centre: np.ndarray | None = None

    def centred(
        self, vectors: np.ndarray, sides: np.ndarray, contexts: np.ndarray | None = None
    ) -> np.ndarray:
        """Unit vectors; a zero row stands for "no vector" and stays zero."""
        rows = _centred(vectors, sides, self.centre)
        if self.context_centre is None or contexts is None:
            return rows
        # A context lies near its sources' vectors. On other axes, it is not mistaken for them.
        rows += np.roll(_centred(contexts, sides, self.context_centre), rows.shape[1] // 2, axis=1)
        return unit(rows, out=rows)

    def combined(self, smoothed: np.ndarray, diffused: np.ndarray) -> np.ndarray:
        """In the place of `diffused`. The smoothed part keeps a vertex apart from its neighbours."""
        diffused *= np.float32(min(_MOST_WEIGHT, _WEIGHT_FOR_A_STEP * self.diffusion))
        diffused += smoothed
        return diffused

    def published(self, rows: np.ndarray) -> np.ndarray:
        """Whitened, rotated and at length one. `rows` may be overwritten."""
        if self._matrix is not None:
            rows = rows @ self._matrix
        return unit(rows, out=rows)

    def unpublished(self, rows: np.ndarray) -> np.ndarray:
        """Before whitening and rotation, at the same lengths."""
        if self._inverse is None:
            return rows
        return unit(rows @ self._inverse) * np.sqrt(squares(rows))[:, None]

    @cached_property
    def _inverse(self) -> np.ndarray | None:
        return None if self._matrix is None else np.linalg.inv(self._matrix)

    @cached_property
    def _matrix(self) -> np.ndarray | None:
        if self.whitening is None or self.rotation is None:
            return self.rotation if self.whitening is None else self.whitening
        return self.whitening @ self.rotation

    def to_json(self) -> dict[str, Any]:
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value
            for name, value in fields_of(self).items()
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Transform":
        arrays = {
            name: np.array(value, np.float32)
            for name, value in saved.items()
            if name in ("centre", "whitening", "rotation", "context_centre") and value is not None
        }
        return from_json(cls, saved | arrays)


def _centred(raw: np.ndarray, sides: np.ndarray, centres: np.ndarray) -> np.ndarray:
    rows = unit(raw)
    if not centres.any():
        return rows
    present = squares(rows) > 0
    for side, centre in enumerate(centres):
        np.subtract(rows, centre, out=rows, where=(present & (sides == side))[:, None])
    return unit(rows, out=rows)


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


def filling_step(dim: int) -> Blend:
    """It moves only the vertices that have no vector."""
    return Blend(np.float32(0), np.zeros(dim, np.float32), np.float32(0))


def smoothing_step(dim: int) -> Blend:
    return filling_step(dim)._replace(strength=_STRENGTH)


def diffusion_step(number: int, mean: np.ndarray) -> Blend:
    """With Nesterov's momentum, n steps reach about as far as n^2 / 3 plain ones.

    Each takes out the rows' mean, towards which they would all fall.
    """
    momentum = (number + 1) / (number + 4) if number > 1 else 0
    return Blend(_STRENGTH, (1 + _STRENGTH) * mean, np.float32(momentum))
