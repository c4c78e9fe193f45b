"""The column `drift`, by which a reader reloads only the rows that have moved.

Small moves add up, so drift is not measured from the parent. Each row keeps an *anchor*, its value
when readers last had to reload it, and a *radius*, the farthest it has been from there since. A
reader's copy lies within that radius, so the distance to the anchor plus the radius bounds its error.
"""

from dataclasses import dataclass

import numpy as np

from line_spark.kernels.quantize import dequantize, quantize
from line_spark.kernels.sparse import squares
from line_spark.postprocess.links import LinkEmbedding
from line_spark.preprocess.lookup import Lookup
from line_spark.store.tables import EMBEDDINGS, MODEL

TOLERANCE = 0.05
NEW = 2.0  # the largest drift there is, so that `drift > 0.05` also picks new vertices
# An error of the same size upsets a ranking by inner product more than one by cosine.
_WEIGHTS = {"vector": 1, "query": 2, "target": 2}


@dataclass(frozen=True)
class _Anchor:
    quantized: np.ndarray
    radius: np.ndarray


@dataclass(frozen=True)
class ParentsAnchors:
    """For some vertices, by published column. An anchor is quantized, or else the parent's own row."""

    known: np.ndarray
    anchors: dict[str, np.ndarray]
    radii: dict[str, np.ndarray]


def anchors_to_continue(parent: Lookup, links: LinkEmbedding | None) -> ParentsAnchors | None:
    """None if the link vectors are made anew tonight, so that every row must be reloaded."""
    if links and not links.continues(parent.version):
        return None
    return parents_anchors(parent, list(_WEIGHTS) if links else ["vector"])


def parents_anchors(parent: Lookup, names: list[str]) -> ParentsAnchors:
    anchors, radii, stored = {}, {}, parent.version.columns(MODEL)
    for name in names:
        if f"anchor_{name}" in stored:
            anchors[name] = parent.column(MODEL, f"anchor_{name}", np.int8)
            radii[name] = parent.column(MODEL, f"radius_{name}")
        else:
            anchors[name] = parent.column(EMBEDDINGS, name)
            radii[name] = np.zeros(len(parent.known), np.float32)
    return ParentsAnchors(parent.known, anchors, radii)


def measure_drift(
    parent: ParentsAnchors | None, vertices: slice, columns: dict[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """These vertices' drift in the published columns, and the anchors to keep in the model table."""
    count = len(columns["vector"])
    if parent is None:
        return np.full(count, NEW, np.float32), {}
    drift, anchors = np.zeros(count, np.float32), {}
    for name, rows in columns.items():
        anchor, radius = parent.anchors[name][vertices], parent.radii[name][vertices]
        anchor = dequantize(anchor) if anchor.dtype == np.int8 else anchor
        distance = _distances(rows, anchor)
        # For two vectors of one length, this is 1 - cosine.
        bound = (distance + radius) ** 2 / (2 * np.maximum(squares(rows), 1e-20))
        drift = np.maximum(
            drift, np.where(parent.known[vertices], np.minimum(_WEIGHTS[name] * bound, NEW), NEW)
        )
        anchors[name] = _rounded(anchor, np.maximum(radius, distance))
    drift = drift.astype(np.float32)
    reloaded = drift.astype(float) > TOLERANCE
    saved: dict[str, np.ndarray] = {}
    for name, kept in anchors.items():
        fresh = _rounded(columns[name][reloaded], np.float32(0))
        kept.quantized[reloaded], kept.radius[reloaded] = fresh.quantized, fresh.radius
        saved |= {f"anchor_{name}": kept.quantized, f"radius_{name}": kept.radius}
    return drift, saved


def _rounded(anchor: np.ndarray, radius: np.ndarray | np.float32) -> _Anchor:
    """In 8 bits, with the radius widened by the rounding."""
    quantized = quantize(anchor)
    return _Anchor(quantized, radius + _distances(anchor, dequantize(quantized)))


def _distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.sqrt(squares(rows - others))
