"""One self-contained HTML page about a version."""

import json
from dataclasses import asdict
from importlib import resources

import numpy as np

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.labels import Labels
from line_spark.fs import Location

MOST_POINTS = 3_000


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


def is_report(file: Location) -> bool:
    with file.reader() as stream:
        start = stream.read(1000)
    return start.startswith(b"<!doctype html>") and b"<title>LINE embeddings</title>" in start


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
