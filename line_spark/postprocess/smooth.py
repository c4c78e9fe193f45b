"""Finishing one order's vectors: centre, fill the untrained, smooth, and align to the parent."""

from dataclasses import dataclass, replace

import numpy as np

from line_spark.config import Settings
from line_spark.fs import Location, side_by_side
from line_spark.kernels.quantize import decoded, encoded, is_zero
from line_spark.kernels.sparse import squares, unit
from line_spark.postprocess.diagnostics import Survey
from line_spark.preprocess.diff import GraphDiff
from line_spark.preprocess.graph import Column, Graph
from line_spark.preprocess.neighbours import neighbour_means, send_rows
from line_spark.spark.packs import read_parcel, write_pack
from line_spark.spark.tasks import Crew
from line_spark.store.transform import Space, filled, smoothed
from line_spark.train.model import Model

_MOST_FILLS = 8
_PARTS_TO_ALIGN, _DRIFTS_IN_A_PART = 4, 2000  # a part is a large random sample of the vertices
_LEAST_SPREAD_TO_CENTRE = 0.05  # below it, centring would leave only noise
_LIKENESS_FOR_STEPS = {1: (0, 0, 0.3), 2: (0.14, 0.14, 0.3)}  # a step for each that is exceeded


@dataclass(frozen=True)
class Half:
    """One order's vectors. The last exchange is applied on reading, which saves a pass."""

    graph: Graph
    model: Model
    survey: Survey
    space: Space
    saved: Column | None = None
    mail: Column | None = None
    smooth: bool = False
    drift: float | None = None  # the median of 1 - cosine to the parent

    def raw(self, part: int) -> np.ndarray:
        """The trained vectors; zero for a vertex that training never moved."""
        rows = self.model.vectors(part)
        if self.survey.untrained:
            rows[~read_parcel(self.survey.trained[part])["trained"]] = 0
        return rows

    def rows(self, part: int) -> np.ndarray:
        if not (self.saved and self.mail):
            return self._centred(part)
        rows = decoded(read_parcel(self.saved[part])["codes"])
        means = neighbour_means(self.graph, part, self.mail)
        if self.smooth:
            return smoothed(rows, means)
        return filled(self._centred(part), filled(rows, means))  # trained rows stay unrounded

    def _centred(self, part: int) -> np.ndarray:
        return self.space.centred(self.raw(part), self.graph.part(part, "side")["side"])

    def published(self, part: int) -> np.ndarray:
        rows = self.rows(part)
        # A vertex with no trained one within reach gets the average direction.
        average = self.survey.centre.sum(axis=0, keepdims=True)
        rows[squares(rows) == 0] = unit(average if average.any() else average + 1)
        return self.space.rotated(rows)


def choose_space(settings: Settings, order: int, survey: Survey, before: Space | None) -> Space:
    """An order is smoothed only as far as neighbours are alike, which spares roles."""
    if settings.smooth == "off":
        return Space(np.zeros_like(survey.centre), 0)
    if before:  # a side that was not centred must not be now, or all its vectors would move
        return Space(survey.centre * before.centre.any(axis=1, keepdims=True), before.smoothing)
    centre = survey.centre * (survey.spreads > _LEAST_SPREAD_TO_CENTRE)[:, None]
    steps = sum(survey.likeness > least for least in _LIKENESS_FOR_STEPS[order])
    return Space(centre, 0 if order == 2 and settings.bipartite else steps)


def finish(crew: Crew, half: Half) -> Half:
    missing = half.survey.untrained + 1
    for _ in range(_MOST_FILLS if half.survey.untrained else 0):
        half, left = _exchange(crew, half, smooth=False)
        if left in (0, missing):
            break
        missing = left
    for _ in range(half.space.smoothing):
        half, _ = _exchange(crew, half, smooth=True)
    return half


def _exchange(crew: Crew, half: Half, smooth: bool) -> tuple[Half, int]:
    saved, mail, missing = zip(*crew.map(half.graph.layout.parts, _send, half), strict=True)
    side_by_side(Location.delete, [*(half.saved or ()), *(half.mail or ())])
    return replace(half, saved=saved, mail=mail, smooth=smooth), sum(missing)


def _send(part: int, folder: Location, half: Half) -> tuple[Location, Location, int]:
    codes = encoded(half.rows(part))
    mail = send_rows(folder, half.graph, part, codes)
    return write_pack(folder, [{"codes": codes}]), mail, int(is_zero(codes).sum())


@dataclass(frozen=True)
class _Overlap:
    products: np.ndarray  # (dim, dim): of tonight's vectors and the parent's
    sample: np.ndarray  # (vertices, dim): tonight's vectors of some vertices that the parent has
    sample_before: np.ndarray


def align(crew: Crew, half: Half, diff: GraphDiff, columns: slice) -> Half:
    """Orthogonal Procrustes, onto these columns of the parent's vectors."""
    parts = crew.map(min(half.graph.layout.parts, _PARTS_TO_ALIGN), _overlap, half, diff, columns)
    products = np.sum([part.products for part in parts], axis=0)
    # The small identity leaves alone the directions that too few vertices pin down.
    left, _, right = np.linalg.svd(products + 1e-3 * np.eye(len(products)))
    rotation = (left @ right).astype(np.float32)
    cosines = np.concatenate(
        [np.einsum("ij,ij->i", part.sample @ rotation, part.sample_before) for part in parts]
    )
    drift = max(0.0, 1 - float(np.median(cosines))) if len(cosines) else 1.0
    return replace(half, space=replace(half.space, rotation=rotation), drift=drift)


def _overlap(part: int, _: Location, half: Half, diff: GraphDiff, columns: slice) -> _Overlap:
    status, rows = read_parcel(diff.vertices[part]), half.published(part)
    before, kept = status["vector"][:, columns], ~status["restarted"]
    sample = np.flatnonzero(status["known"])[:_DRIFTS_IN_A_PART]
    return _Overlap((rows[kept].T @ before[kept]).astype(float), rows[sample], before[sample])
