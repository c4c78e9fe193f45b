"""Gathering a report's contents, which page.js then draws."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from importlib import resources
from typing import Any

from line_spark.analysis.embeddings import Embeddings
from line_spark.analysis.extras import require_analysis
from line_spark.analysis.labels import Labels, evaluate_labels, read_labels
from line_spark.analysis.report.comparisons import Compared, compare, earlier_versions
from line_spark.analysis.report.document import Report
from line_spark.analysis.report.gate_table import GateTable, gate_table
from line_spark.analysis.report.history import History, history
from line_spark.analysis.report.score_cards import ScoreCard, label_card, link_card
from line_spark.analysis.report.training import BarChart, LossCurve, bar_charts, loss_curves
from line_spark.analysis.report.verdict import Verdict, verdict
from line_spark.analysis.report.vertex_map import VertexMap, vertex_map
from line_spark.analysis.scores import LinkEvaluation
from line_spark.errors import InputError
from line_spark.inputs.in_memory import is_path
from line_spark.inputs.like_version import inputs_of
from line_spark.python_calls import python_call
from line_spark.store.catalog import Store
from line_spark.store.version import Version

_FEW_LABELLED = 2_000  # Up to this many, the classifier gets half, and beyond it a tenth.
_MOST_LABELS = 200  # each needs a classifier of its own


@dataclass(frozen=True)
class _Contents:
    version: str
    facts: list[str]
    verdict: Verdict
    notes: list[str]
    gate: GateTable
    map: VertexMap
    scores: list[ScoreCard]
    history: History
    losses: list[LossCurve]
    charts: list[BarChart]


@python_call
def report(
    model: Embeddings,
    *,
    labels: Any = None,
    links: LinkEvaluation | Callable[[Embeddings | None], LinkEvaluation] | None = None,
    side: str | None = None,
    earlier: int | None = None,
) -> Report:
    """Whether a version is any good: the gate's figures, its scores, and a map of its vertices.

    labels: as for `evaluate_labels`. They are scored, and they colour the map.
    links: this version's result from `evaluate_links`. To score earlier versions too, give a
        function that takes `against` and returns that.
    side: the side or type that the map shows, and that the labels are of.
    earlier: how many earlier versions to score too; else 3, or 1 above 100,000 vertices.
    """
    require_analysis()
    version, manifest, store = model.version, model.version.manifest, Store.holding(model.version)
    known = {} if labels is None else read_labels(model, labels, side)
    versions, notes = _versions(store, version)
    before, cards = earlier_versions(version, versions, earlier), []
    if links is not None:
        cards.append(link_card(_compared_links(version, links, before)))
    if known and (objection := _why_not_scored(known)):
        notes.append(objection)
    elif known:
        shares = [0.5 if len(known) <= _FEW_LABELLED else 0.1]
        scores = compare(
            lambda other: evaluate_labels(model, labels, shares=shares, against=other, side=side),
            before,
        )
        cards.append(label_card(scores))
    drift = model.column("drift") if manifest.parent else None
    gate, latest = gate_table(manifest), store.latest()
    contents = _Contents(
        version=version.name,
        facts=_facts(version),
        verdict=verdict(manifest, latest, gate, cards),
        notes=notes,
        gate=gate,
        map=vertex_map(model, known, side, drift),
        scores=cards,
        history=history([v.manifest for v in versions], versions.index(version), latest, cards),
        losses=loss_curves(manifest),
        charts=bar_charts(model, drift),
    )
    path = os.fspath(labels) if is_path(labels) else None
    return Report(_html(contents), version.name, manifest.status, (path, *inputs_of(version)))


def _versions(store: Store, version: Version) -> tuple[list[Version], list[str]]:
    """Oldest first, with a note if the others cannot be read."""
    try:
        others = [each for each in store.versions() if each.name != version.name]
    except (InputError, OSError) as error:  # a newer format, or no right to list the store
        return [version], [f"The store's other versions are left out. {error}"]
    return sorted([version, *others], key=lambda each: each.manifest.position), []


def _compared_links(version: Version, links: Any, earlier: Sequence[Version]) -> Compared:
    if callable(links):
        return compare(links, earlier)
    if not isinstance(links, LinkEvaluation):
        raise InputError(f"links must be a result of evaluate_links, not {type(links).__name__}.")
    if (scored := links.scores[0].name) != version.name:
        raise InputError(f"links has the scores of '{scored}', not of '{version.name}'.")
    return Compared(links)


def _why_not_scored(labels: Labels) -> str | None:
    """Such labels can still colour the map."""
    count = len({label for own in labels.values() for label in own})
    if min(count, len(labels)) < 2:
        return "The labels are not scored, since that needs two labels and two labelled vertices."
    if count > _MOST_LABELS:
        return f"The {count:,} labels are too many to score here. `evaluate` can score them."
    return None


def _facts(version: Version) -> list[str]:
    manifest = version.manifest
    return [
        f"as of {manifest.as_of[:16].replace('T', ' ')} UTC",
        f"{manifest.stored_vertices:,} vertices",
        f"{manifest.edges:,} edges",
        f"{version.settings.dim} dimensions an order",
        f"{manifest.samples:,} samples an order",
        f"refreshed from {manifest.parent}" if manifest.parent else "trained from scratch",
    ]


def _html(contents: _Contents) -> str:
    def asset(name: str) -> str:
        return resources.files(__package__).joinpath(name).read_text("utf-8")

    # A JavaScript literal, since JSON has no NaN. With no "<", users' text cannot end the script.
    data = json.dumps(asdict(contents)).replace("<", "\\u003c")
    scripts = "\n".join(map(asset, ["elements.js", "map.js", "page.js"]))
    page = asset("page.html").replace("__STYLE__", asset("page.css"))
    return page.replace("__SCRIPT__", f"const data = {data};\n{scripts}")
