"""The quality gate: the verdict on a run's figures. docs/refreshing.md explains each check.

A check is a generator of failures, in words. To add one, put its figure in figures.py and the
check in `_GRAPH_CHECKS` or `_ORDER_CHECKS`.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import timedelta

from line_spark.config import Settings
from line_spark.errors import GateError
from line_spark.log import log
from line_spark.parsers import duration_of
from line_spark.store.figures import (
    FeatureFigures,
    Freshness,
    GateReport,
    GraphFigures,
    OrderFigures,
)

_USUAL_MAX_CHANGE = 1.5
_YOUNG_GRAPH_EDGES = 10_000
_FEWEST_EDGES_FOR_SHARES = 200  # below this, a few rows are a large share
_NEARLY_A_DAY = 22.5  # hours; a lost night adds 23 when the clocks go forward
_LEAST_MOVED = 0.5
_LEAST_USEFUL_GAIN = 0.05  # in AUC over chance; below it, the graph's edges cannot be predicted
_MOST_SHIFTED = 0.6  # of the new edges; by chance, as many are shifted up as down
_SHUFFLE_SAME_DEGREE = 0.8  # real change leaves at most about half of the degrees as they were


def judge(report: GateReport, settings: Settings) -> GateReport:
    """The report, with the failures that its figures give under these settings."""
    if settings.gate == "off":
        return replace(report, failures=[], breaks_space=False)
    failures = [*_stale(report.freshness, settings)] if report.freshness else []
    if report.graph:
        failures += _relations(report.graph, settings)
        for check in () if report.graph.adds_relation else _GRAPH_CHECKS:
            failures += check(report.graph, settings)
    # A tiny parent has no space worth keeping.
    has_space = not report.graph or report.graph.before.edges >= _FEWEST_EDGES_FOR_SHARES
    drifts = []
    for name, figures in report.models.items():
        for order_check in _ORDER_CHECKS:
            failures += [f"{name} {failure}" for failure in order_check(figures, settings)]
        if has_space:
            drifts += [f"{name} {failure}" for failure in _drift(figures, settings)]
    if report.features:
        failures += _lost_features(report.features, settings)
        if has_space:
            drifts += [
                f"the features' part {each}" for each in _moved(report.features.drift, settings)
            ]
    return replace(report, failures=failures + drifts, breaks_space=bool(drifts))


def require_sound_table(figures: GateReport, parent: str | None, settings: Settings) -> None:
    """The part of the gate that comes before training."""
    report = judge(figures, settings)
    if report.failures:
        log_figures(report)
        since = f"since the version '{parent}', " if parent else ""
        raise GateError(
            f"The quality gate failed: {since}{'; '.join(report.failures)}. Nothing was trained.\n"
            "If the table is right, raise that limit for one run, or add --from-scratch.",
            {"published": False, "gate": asdict(report)},
        )


def log_figures(report: GateReport) -> None:
    figures = [f"{name} {value}" for name, value in report.summary().items() if value != "-"]
    log.info("The gate's figures: %s.", ", ".join(figures) or "none")


def _stale(freshness: Freshness, settings: Settings) -> Iterator[str]:
    """A partition that has not landed. In a long window, the totals would hardly show it."""
    if settings.max_lag:
        limit = duration_of(settings.max_lag) / timedelta(hours=1)
    else:
        slack = freshness.pause if freshness.pause > 24 else _NEARLY_A_DAY
        limit = freshness.usual_lag + slack
    if freshness.lag > limit:
        yield (
            f"the newest rows are missing: the last is from {freshness.lag:,.1f} hours before "
            f"--as-of (--max-lag {limit:,.1f}h)"
        )


def _size(graph: GraphFigures, settings: Settings) -> Iterator[str]:
    """A table that was half written, or written twice."""
    factor = settings.max_change or max(_USUAL_MAX_CHANGE, _growth_of_young_graph(graph))
    for name, before in asdict(graph.before).items():
        now = getattr(graph.now, name)
        if max(now / before, before / now) > factor:
            yield f"{name} went from {before:,.0f} to {now:,.0f} (--max-change {factor:.3g})"


def _relations(graph: GraphFigures, settings: Settings) -> Iterator[str]:
    """One table that was lost or doubled, which the others' rows would hide."""
    factor = settings.max_change or _USUAL_MAX_CHANGE
    for name, edges in graph.relations.items():
        has_shrunk = edges.before / max(edges.now, 1) > factor
        has_grown = edges.now > factor * edges.before >= factor * _YOUNG_GRAPH_EDGES
        if has_grown or (has_shrunk and edges.before >= _FEWEST_EDGES_FOR_SHARES):
            yield (
                f"the relation '{name}' went from {edges.before:,} edges to {edges.now:,} "
                f"(--max-change {factor:.3g})"
            )


def _lost_features(features: FeatureFigures, settings: Settings) -> Iterator[str]:
    """A table of features that was half written."""
    factor, before, now = settings.max_change or _USUAL_MAX_CHANGE, features.before, features.now
    if before and before.values >= _FEWEST_EDGES_FOR_SHARES:
        for name, was, count in [
            ("vertices with features", before.vertices, now.vertices),
            ("values of features", before.values, now.values),
        ]:
            if was > factor * count:
                yield f"{name} went from {was:,} to {count:,} (--max-change {factor:.3g})"


def _growth_of_young_graph(graph: GraphFigures) -> float:
    """A young graph multiplies: it keeps its edges, and new vertices bring more to the old ones."""
    growth = graph.now.vertices / graph.before.vertices
    if graph.before.edges >= _YOUNG_GRAPH_EDGES or graph.lost_vertices > 0.1 or growth < 1.1:
        return 1
    if graph.before.edges < _FEWEST_EDGES_FOR_SHARES and growth > _USUAL_MAX_CHANGE:
        return math.inf
    return growth**3 if graph.lost_edges < 0.25 and graph.changed_vertices > 0.25 else 1


def _turnover(graph: GraphFigures, settings: Settings) -> Iterator[str]:
    """Ids that were renumbered or shifted, or another graph altogether."""
    replaced = {
        "vertices": min(graph.new_vertices, graph.lost_vertices),
        "edges": min(graph.new_edges, graph.lost_edges),
    }
    for name, share in replaced.items():
        if share > settings.max_turnover:
            yield (
                f"{share:.0%} of the {name} were replaced, as when ids change "
                f"(--max-turnover {settings.max_turnover:g})"
            )


def _noise(graph: GraphFigures, settings: Settings) -> Iterator[str]:
    """A bad join. Real change can be predicted, and it changes degrees."""
    if graph.before.edges < _FEWEST_EDGES_FOR_SHARES:
        return
    found, expected = graph.new_edge_auc, graph.expected_auc
    limit = f"(--max-noise {settings.max_noise:g})"
    if found and expected and expected.least_gain > _LEAST_USEFUL_GAIN:
        # Tomorrow's edges are harder to predict than held-out ones, so half the gain is enough.
        explained = max(0, found.most_gain) / (expected.least_gain / 2)
        if (noise := graph.new_known_edges * (1 - explained)) > settings.max_noise:
            yield (
                f"{noise:.0%} of the edges look random: the parent ranks the new ones with an AUC "
                f"of {found.value:.2f}, and real ones with {expected.value:.2f} {limit}"
            )
            return
    predictable = found and found.least_gain > _LEAST_USEFUL_GAIN
    replaced = min(graph.new_edges, graph.lost_edges)
    if (
        replaced > settings.max_noise
        and graph.same_degree > _SHUFFLE_SAME_DEGREE
        and not predictable
    ):
        yield (
            f"{replaced:.0%} of the edges were replaced while degrees stayed the same, as when a "
            f"column is shuffled {limit}"
        )


def _off_by_one(graph: GraphFigures, settings: Settings) -> Iterator[str]:
    replaced = min(graph.new_known_edges, graph.lost_edges)
    if replaced > settings.max_noise and graph.off_by_one > _MOST_SHIFTED:
        yield (
            f"{replaced:.0%} of the edges were replaced, mostly by the same with an id off by one "
            f"(--max-noise {settings.max_noise:g})"
        )


def _placeholder(graph: GraphFigures, settings: Settings) -> Iterator[str]:
    if graph.before.edges >= _FEWEST_EDGES_FOR_SHARES and graph.hub_gain > settings.max_noise:
        yield (
            f"one vertex gained {graph.hub_gain:.0%} of the graph, as a placeholder id would "
            f"(--max-noise {settings.max_noise:g})"
        )


def _undertrained(order: OrderFigures, settings: Settings) -> Iterator[str]:
    if order.moved < _LEAST_MOVED:
        yield f"left {1 - order.moved:.0%} of the vertices untrained (raise --samples)"
    if order.trained_auc and order.trained_auc.value < settings.min_auc:
        yield (
            f"does not tell its edges from non-edges "
            f"(AUC {order.trained_auc.value:.3f}, --min-auc {settings.min_auc:g})"
        )


def _collapsed(order: OrderFigures, settings: Settings) -> Iterator[str]:
    """Where nearly all pairs are edges, all vectors may rightly be alike."""
    if order.trained_auc and order.spread < settings.min_spread:
        yield f"has collapsed (spread {order.spread:.2g}, --min-spread {settings.min_spread:g})"


def _held_out(order: OrderFigures, settings: Settings) -> Iterator[str]:
    """No floor suits every graph, since a tree's edges cannot be predicted. The parent sets one."""
    now, before = order.held_out_auc, order.parent_held_out_auc
    if now and now.value < settings.min_held_out_auc:
        yield (
            f"ranks held-out edges with an AUC of {now.value:.3f} "
            f"(--min-held-out-auc {settings.min_held_out_auc:g})"
        )
    if now and before and before.least_gain > max(_LEAST_USEFUL_GAIN, 2 * now.most_gain):
        yield (
            f"ranks held-out edges with an AUC of {now.value:.3f}, "
            f"where the parent had {before.value:.3f}"
        )


def _drift(order: OrderFigures, settings: Settings) -> Iterator[str]:
    """Where all vectors may rightly be alike, what tells them apart is noise, and may drift."""
    if order.trained_auc:
        yield from _moved(order.drift, settings)


def _moved(drift: float | None, settings: Settings) -> Iterator[str]:
    if drift and drift > settings.max_drift:
        yield (
            f"has left the parent's space (median drift {drift:.2f}, "
            f"--max-drift {settings.max_drift:g})"
        )


_GRAPH_CHECKS = (_size, _turnover, _noise, _off_by_one, _placeholder)
_ORDER_CHECKS = (_undertrained, _collapsed, _held_out)
