"""Figures across a store's versions. They come from the manifests, so no table is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from line_spark.analysis.report.gate_table import gate_settings
from line_spark.analysis.report.score_cards import ScoreCard
from line_spark.store.figures import CHANCE, Auc
from line_spark.store.manifest import Manifest


@dataclass(frozen=True)
class VersionRow:
    name: str
    as_of: str
    status: str
    is_published: bool
    changes_space: bool  # its vectors cannot be compared with those of the one before
    figures: dict[str, str]  # as `line-spark versions` prints them


@dataclass(frozen=True)
class Trend:
    name: str
    form: str  # one of FORMS in elements.js
    values: list[float | None]
    mark: tuple[str, float] | None = None  # a level to compare with, and its name
    first: int = 0  # the version of the first value


@dataclass(frozen=True)
class History:
    versions: list[VersionRow]  # oldest first
    current: int
    trends: list[Trend]


def history(
    manifests: Sequence[Manifest], current: int, latest: str | None, cards: Sequence[ScoreCard]
) -> History:
    rows = [
        VersionRow(
            name=each.version,
            as_of=each.as_of[:16].replace("T", " "),
            status=each.status,
            is_published=each.version == latest,
            changes_space=each.space_id != before.space_id,
            figures={"vertices": f"{each.vertices:,}", "edges": f"{each.edges:,}"}
            | each.gate.summary()
            | {"space": each.space_id[:8]},
        )
        for before, each in pairwise([manifests[0], *manifests])
    ]
    trends = [_score_trend(card, [row.name for row in rows], current) for card in cards]
    trends += _manifest_trends(manifests, gate_settings(manifests[current]).max_drift)
    known = [each for each in trends if len(each.values) > 1 and set(each.values) != {None}]
    return History(rows, current, known)


def _manifest_trends(manifests: Sequence[Manifest], max_drift: float) -> list[Trend]:
    gates, chance = [each.gate for each in manifests], ("chance", CHANCE)
    graphs = [each.graph for each in gates]
    return [
        Trend("Held-out AUC", "score", [_value(each.held_out_auc) for each in gates], chance),
        Trend("Median drift", "score", [each.drift for each in gates], ("limit", max_drift)),
        Trend("New edges", "share", [each.new_edges if each else None for each in graphs]),
        Trend(
            "New-edge AUC",
            "score",
            [_value(each.new_edge_auc) if each else None for each in graphs],
            chance,
        ),
        Trend("Vertices", "count", [each.vertices for each in manifests]),
        Trend("Edges", "count", [each.edges for each in manifests]),
        Trend(
            "Hours of lag",
            "count",
            [each.freshness.lag if each.freshness else None for each in gates],
        ),
        Trend("Seconds", "count", [each.seconds.get("total") for each in manifests]),
    ]


def _value(auc: Auc | None) -> float | None:
    return auc.value if auc else None


def _score_trend(card: ScoreCard, names: list[str], current: int) -> Trend:
    lead = card.measures[0]
    scores = {each.other.name: each.other.value for each in card.contrasts}
    scores[names[current]] = lead.own.value
    scored = [number for number, name in enumerate(names) if name in scores]
    values = [scores.get(name) for name in names[scored[0] : scored[-1] + 1]]
    baseline = ("baseline", max(each.value for each in lead.baselines))
    return Trend(lead.name, "percent" if card.is_percent else "score", values, baseline, scored[0])
