"""One self-contained HTML page about a version."""

import json
import os
from dataclasses import asdict
from importlib import resources
from typing import Any

import numpy as np

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.extras import require_analysis
from line_spark.analysis.labels import Labels, read_labels
from line_spark.analysis.report.document import Report
from line_spark.analysis.scores import LinkEvaluation
from line_spark.inputs.like_version import inputs_of

MOST_POINTS = 3_000


def report(
    model: Embeddings,
    *,
    labels: Any = None,
    links: LinkEvaluation | None = None,
    side: str | None = None,
) -> Report:
    """Whether a version is any good: the gate's figures, its scores, and a map of its vertices."""
    require_analysis()
    version = model.version
    known = {} if labels is None else read_labels(model, labels, side)
    path = os.fspath(labels) if isinstance(labels, str | os.PathLike) else None
    inputs = (path, *inputs_of(version))
    return Report(render(model, known, side), version.name, version.manifest.status, inputs)


def render(embeddings: Embeddings, labels: Labels, side: str | None = None) -> str:
    """The map has the labelled vertices, or else those of one type, or else all."""
    schema = embeddings.version.schema
    shown = np.isin(embeddings.sides, [schema.side(side)] if side else schema.sides)
    rows = np.array(sorted(labels)) if labels else np.flatnonzero(shown)
    rows = np.random.default_rng(0).permutation(rows)[:MOST_POINTS]
    places = _flatten(embeddings.column("vector", rows=rows))
    vertices = embeddings.vertices.take(rows).to_pylist()
    degrees = embeddings.column("degree", rows=rows).tolist()
    points = [
        # Ids go as text: JavaScript would round a 64-bit number.
        {
            "id": str(vertex["id"]),
            "label": labels[row][0] if labels else vertex.get(schema.type_column),
            "degree": degree,
            "at": at,
        }
        for row, vertex, degree, at in zip(
            rows.tolist(), vertices, degrees, places.round(4).tolist(), strict=True
        )
    ]
    manifest, drift = embeddings.version.manifest, None
    if manifest.parent:
        bounds = [0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 2, np.inf]
        names = [f"< {bound:g}" for bound in bounds[1:-1]] + ["new"]
        drift = dict(
            zip(names, np.histogram(embeddings.column("drift"), bounds)[0].tolist(), strict=True)
        )
    data = json.dumps({"manifest": asdict(manifest), "points": points, "drift": drift}).replace(
        "<", "\\u003c"
    )
    return (
        resources.files(__package__)
        .joinpath("report.html")
        .read_text("utf-8")
        .replace("__DATA__", data)
    )


def _flatten(vectors: np.ndarray) -> np.ndarray:
    """Places in the unit square, by t-SNE."""
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(vectors) - 1) / 3)
    if len(vectors) < 2:
        return np.full((len(vectors), 2), 0.5)
    places = (
        TSNE(perplexity=perplexity, init="random", random_state=0)
        .fit_transform(vectors)
        .astype(float)
    )
    return (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
