"""The column `drift`, by which a reader reloads only the rows that have moved.

Small moves add up, so drift is not measured from the parent. Each row keeps an *anchor*, its value
when readers last had to reload it, and a *radius*, the farthest it has been from there since. A
reader's copy lies within that radius, so the distance to the anchor plus the radius bounds its error.
"""

from dataclasses import dataclass

import numpy as np

from line_spark.kernels.quantize import decoded, encoded
from line_spark.kernels.sparse import squares
from line_spark.preprocess.lookup import fetch_known
from line_spark.spark.packs import Parcel
from line_spark.store.tables import EMBEDDINGS, MODEL
from line_spark.store.version import Version

TOLERANCE = 0.05
NEW = 2.0  # the largest drift there is, so that `drift > 0.05` also picks new vertices
# An error of the same size upsets a ranking by inner product more than one by cosine.
_WEIGHTS = {"vector": 1, "query": 2, "target": 2}


@dataclass(frozen=True)
class _Anchor:
    codes: np.ndarray
    radius: np.ndarray


def measure_drift(
    parent: Version | None, vertices: Parcel, columns: dict[str, np.ndarray]
) -> tuple[np.ndarray, Parcel]:
    """Each vertex's drift in these published columns, and the anchors to keep in the model table."""
    count = len(vertices["key"])
    if parent is None or not set(columns) <= set(parent.columns(EMBEDDINGS)):
        return np.full(count, NEW, np.float32), {}
    drift, anchors = np.zeros(count, np.float32), {}
    for name, rows in columns.items():
        anchor, radius, known = _anchors_before(parent, vertices, name)
        distance = _distances(rows, anchor)
        # For two vectors of one length, this is 1 - cosine.
        bound = (distance + radius) ** 2 / (2 * np.maximum(squares(rows), 1e-20))
        drift = np.maximum(drift, np.where(known, np.minimum(_WEIGHTS[name] * bound, NEW), NEW))
        anchors[name] = _rounded(anchor, np.maximum(radius, distance))
    drift = drift.astype(np.float32)
    reloaded = drift.astype(float) > TOLERANCE
    saved: Parcel = {}
    for name, kept in anchors.items():
        fresh = _rounded(columns[name][reloaded], np.float32(0))
        kept.codes[reloaded], kept.radius[reloaded] = fresh.codes, fresh.radius
        saved |= {f"anchor_{name}": kept.codes, f"radius_{name}": kept.radius}
    return drift, saved


def _anchors_before(
    parent: Version, vertices: Parcel, name: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Anchors, radii, and which vertices the parent has. A parent with none is its own anchor."""
    anchor, radius = f"anchor_{name}", f"radius_{name}"
    if anchor in parent.columns(MODEL):
        before = fetch_known(parent, MODEL, [anchor, radius], vertices)
        return decoded(before[anchor]), before[radius], before["known"]
    before = fetch_known(parent, EMBEDDINGS, [name], vertices)
    return before[name], np.zeros(len(before[name]), np.float32), before["known"]


def _rounded(anchor: np.ndarray, radius: np.ndarray | np.float32) -> _Anchor:
    """In 8 bits, with the radius widened by the rounding."""
    codes = encoded(anchor)
    return _Anchor(codes, radius + _distances(anchor, decoded(codes)))


def _distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.sqrt(squares(rows - others))
