"""The report's map: which vertices it shows, where, and what they can be coloured by."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.labels import Labels
from line_spark.analysis.report.tsne import principal_components, tsne

MOST_POINTS = 3_000
COLOURS = 10  # in page.css
_CLEAR_GAP = 1.5  # between two merges' heights, which marks a natural number of clusters


@dataclass(frozen=True)
class Point:
    id: str  # as text: JavaScript would round a 64-bit number
    type: str | None
    labels: list[str]
    cluster: int | None
    degree: float
    drift: float | None
    at: list[float]


@dataclass(frozen=True)
class VertexMap:
    points: list[Point]
    vertices: int  # that they were drawn from
    labels: list[str]  # the most common, which get colours
    types: list[str]  # empty if there is only one


def vertex_map(
    model: Embeddings, labels: Labels, side: str | None, drift: np.ndarray | None
) -> VertexMap:
    """Of one type, or else of all."""
    schema = model.version.schema
    shown = np.flatnonzero(np.isin(model.sides, [schema.side(side)] if side else schema.sides))
    counts = Counter(label for own in labels.values() for label in own)
    common = [label for label, _ in counts.most_common(COLOURS)]
    rows = _sample(model, shown, labels, common)
    if not len(rows):
        return VertexMap([], 0, [], [])
    vectors, sides = model.column("vector", rows=rows), model.sides[rows]
    places = tsne(vectors).round(4).tolist()
    clusters = None if labels else _clusters(vectors)
    ids = model.vertices["id"].take(rows).to_pylist()
    degrees = model.column("degree", rows=rows).tolist()
    points = [
        Point(
            id=str(ids[each]),
            type=schema.types[sides[each]] if schema.type_column else None,
            labels=labels.get(rows[each], []),
            cluster=None if clusters is None else int(clusters[each]),
            degree=degrees[each],
            drift=None if drift is None else round(float(drift[rows[each]]), 4),
            at=places[each],
        )
        for each in range(len(rows))
    ]
    types = [schema.types[each] for each in np.unique(sides)]
    return VertexMap(points, len(shown), common, types if len(types) > 1 else [])


def _sample(model: Embeddings, rows: np.ndarray, labels: Labels, common: list[str]) -> np.ndarray:
    """Two thirds are labelled, if there are that many. Each type and common label has its place."""
    numbers = {label: number for number, label in enumerate(common, 1)}
    label = np.full(len(model.sides), -1)
    label[[*labels]] = [numbers.get(own[0], 0) for own in labels.values()]
    is_edgeless = rows >= model.version.connected_vertices  # their files come last
    groups = (2 * model.sides[rows].astype(int) + is_edgeless) * (COLOURS + 2) + label[rows] + 1
    has = label[rows] >= 0
    count = max(2 * MOST_POINTS // 3, MOST_POINTS - int((~has).sum()))
    first = rows[has][_stratified(groups[has], count)]
    return np.concatenate([first, rows[~has][_stratified(groups[~has], MOST_POINTS - len(first))]])


def _stratified(groups: np.ndarray, count: int) -> np.ndarray:
    """Positions, in proportion to the groups' sizes, but at least a quarter of an equal share each.

    Each group gives its first rows. They are in the order of a hash, so those are a random sample,
    which is nearly the same every night and lies in a few row groups.
    """
    sizes = np.bincount(groups)
    least = count // (4 * max(1, int(np.count_nonzero(sizes))))
    firsts = [np.flatnonzero(groups == group)[:count] for group in np.flatnonzero(sizes)]
    if not firsts:
        return np.empty(0, int)
    ranks, positions = np.concatenate([np.arange(len(f)) for f in firsts]), np.concatenate(firsts)
    turns = np.where(ranks < least, 0, ranks / sizes[groups[positions]])
    return np.sort(positions[np.argsort(turns, kind="stable")[:count]])


def _clusters(vectors: np.ndarray) -> np.ndarray | None:
    """By Ward's method, on the vectors rather than the map, so that they are a check on it."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(vectors) <= COLOURS + 1:
        return None
    merges = linkage(principal_components(vectors, 32), "ward")
    heights = merges[::-1, 2][:COLOURS] + 1e-9
    gaps = heights[:-1] / heights[1:]
    count = gaps.argmax() + 2 if gaps.max() > _CLEAR_GAP else COLOURS
    return fcluster(merges, count, "maxclust")
