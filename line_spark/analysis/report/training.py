"""The report's panels on the graph and on how training went."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from line_spark.analysis.embeddings import Embeddings
from line_spark.store.manifest import Manifest

_DRIFTS = [0, 0.001, 0.01, 0.05, 0.25, 2]  # readers reload above 0.05, and new vertices have 2


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    detail: str = ""


@dataclass(frozen=True)
class BarChart:
    id: str
    title: str
    bars: list[Bar]


@dataclass(frozen=True)
class LossCurve:
    name: str
    losses: list[float]


def loss_curves(manifest: Manifest) -> list[LossCurve]:
    curves = [LossCurve(f"Order {n}", each.loss_curve) for n, each in manifest.orders.items()]
    curves += [LossCurve("Link model", manifest.links.loss_curve)] if manifest.links else []
    return [each for each in curves if each.losses]


def bar_charts(model: Embeddings, drift: np.ndarray | None) -> list[BarChart]:
    """Those that have something to show."""
    manifest, schema = model.version.manifest, model.version.schema
    counts = np.bincount(model.sides, minlength=len(schema.types))
    types = [Bar(schema.types[side], int(counts[side])) for side in schema.sides]
    relations = []
    for relation in schema.relations if len(manifest.relations) > 1 else []:
        summary = manifest.relations[relation.name]
        ends = f"{schema.types[relation.source]} to {schema.types[relation.target]}"
        detail = f"{ends}, {summary.share:.0%} of the samples"
        relations.append(Bar(relation.name, summary.edges, detail))
    degrees = [
        Bar(f"{least:,} to {2 * least - 1:,}" if least > 1 else str(least), count)
        for least, count in sorted(manifest.degrees.items())
    ]
    dropped = [Bar(why.replace("_", " "), n) for why, n in manifest.dropped_rows.items() if n]
    seconds = [Bar(stage, time) for stage, time in manifest.seconds.items() if stage != "total"]
    charts = [
        BarChart("types", "Vertices by type", types if len(types) > 1 else []),
        BarChart("relations", "Edges by relation", relations),
        BarChart("degrees", "Vertices by number of neighbours", degrees),
        BarChart("drift", "Vertices by drift since they were last reloaded", _drifts(drift)),
        BarChart("dropped", f"Dropped rows, of {manifest.rows:,}", dropped),
        BarChart("seconds", "Seconds by stage", seconds),
    ]
    return [each for each in charts if each.bars]


def _drifts(drift: np.ndarray | None) -> list[Bar]:
    if drift is None:
        return []
    names = [f"{low:g} to {high:g}" for low, high in pairwise(_DRIFTS)] + ["new"]
    return [*map(Bar, names, np.histogram(drift, [*_DRIFTS, np.inf])[0].tolist())]
