"""The gate's checks of a run's tables, which come before training."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta

from line_spark.config import Settings
from line_spark.parsers import duration_of
from line_spark.store.check import FEWEST_EDGES_FOR_SHARES, LEAST_USEFUL_GAIN, Check
from line_spark.store.figures import FeatureFigures, Freshness, GateReport, GraphFigures

_USUAL_MAX_CHANGE = 1.5
_YOUNG_GRAPH_EDGES = 10_000
_NEARLY_A_DAY = 22.5  # hours; a lost night adds 23 when the clocks go forward
_MOST_SHIFTED = 0.6  # of the new edges; by chance, as many are shifted up as down
_SHUFFLE_SAME_DEGREE = 0.8  # real change leaves at most about half of the degrees as they were


def edge_checks(report: GateReport, settings: Settings) -> Iterator[Check]:
    if report.freshness:
        yield _stale(report.freshness, settings)
    if report.graph:
        yield from _relations(report.graph, settings)
        for check in () if report.graph.adds_relation else _GRAPH_CHECKS:
            yield from check(report.graph, settings)


def feature_checks(features: FeatureFigures, settings: Settings) -> Iterator[Check]:
    """A table of features that was half written."""
    factor, before, now = settings.max_change or _USUAL_MAX_CHANGE, features.before, features.now
    if before and before.values >= FEWEST_EDGES_FOR_SHARES:
        for name, was, count in [
            ("vertices with features", before.vertices, now.vertices),
            ("values of features", before.values, now.values),
        ]:
            fall = was / count if count else math.inf
            message = f"{name} went from {was:,} to {count:,}"
            yield _change(f"fall in {name}", fall, factor, message)


def _stale(freshness: Freshness, settings: Settings) -> Check:
    """A partition that has not landed. In a long window, the totals would hardly show it."""
    if settings.max_lag:
        limit = duration_of(settings.max_lag) / timedelta(hours=1)
    else:
        slack = freshness.pause if freshness.pause > 24 else _NEARLY_A_DAY
        limit = freshness.usual_lag + slack
    message = (
        f"the newest rows are missing: the last is from {freshness.lag:,.1f} hours before "
        f"--as-of (--max-lag {limit:,.1f}h)"
    )
    return Check("hours of lag", freshness.lag, "{:,.1f}", message, most=limit, setting="max_lag")


def _change(name: str, factor: float, limit: float, message: str, applies: bool = True) -> Check:
    message += f" (--max-change {limit:.3g})"
    return Check(
        name, factor, "\u00d7{:.2f}", message, most=limit, setting="max_change", applies=applies
    )


def _size(graph: GraphFigures, settings: Settings) -> Iterator[Check]:
    """A table that was half written, or written twice."""
    limit = settings.max_change or max(_USUAL_MAX_CHANGE, _growth_of_young_graph(graph))
    for name, before in asdict(graph.before).items():
        now = getattr(graph.now, name)
        title = f"{'fall' if now < before else 'rise'} in {name.replace('_', ' ')}"
        message = f"{name} went from {before:,.0f} to {now:,.0f}"
        yield _change(title, max(now / before, before / now), limit, message)


def _relations(graph: GraphFigures, settings: Settings) -> Iterator[Check]:
    """One table that was lost or doubled, which the others' rows would hide."""
    limit = settings.max_change or _USUAL_MAX_CHANGE
    for name, edges in graph.relations.items():
        message = f"the relation '{name}' went from {edges.before:,} edges to {edges.now:,}"
        if edges.now < edges.before:
            fall, applies = (
                edges.before / max(edges.now, 1),
                edges.before >= FEWEST_EDGES_FOR_SHARES,
            )
            yield _change(f"fall in '{name}'", fall, limit, message, applies)
        elif edges.before:
            rise, applies = edges.now / edges.before, edges.before >= _YOUNG_GRAPH_EDGES
            yield _change(f"rise in '{name}'", rise, limit, message, applies)


def _growth_of_young_graph(graph: GraphFigures) -> float:
    """A young graph multiplies: it keeps its edges, and new vertices bring more to the old ones."""
    growth = graph.now.vertices / graph.before.vertices
    if graph.before.edges >= _YOUNG_GRAPH_EDGES or graph.lost_vertices > 0.1 or growth < 1.1:
        return 1
    if graph.before.edges < FEWEST_EDGES_FOR_SHARES and growth > _USUAL_MAX_CHANGE:
        return math.inf
    return growth**3 if graph.lost_edges < 0.25 and graph.changed_vertices > 0.25 else 1


def _turnover(graph: GraphFigures, settings: Settings) -> Iterator[Check]:
    """Ids that were renumbered or shifted, or another graph altogether."""
    limit = settings.max_turnover
    replaced = {
        "vertices": min(graph.new_vertices, graph.lost_vertices),
        "edges": min(graph.new_edges, graph.lost_edges),
    }
    for name, share in replaced.items():
        message = (
            f"{share:.0%} of the {name} were replaced, as when ids change "
            f"(--max-turnover {limit:g})"
        )
        yield Check(
            f"{name} replaced", share, "{:.1%}", message, most=limit, setting="max_turnover"
        )


def _noisy(name: str, share: float, settings: Settings, message: str) -> Check:
    message += f" (--max-noise {settings.max_noise:g})"
    return Check(name, share, "{:.1%}", message, most=settings.max_noise, setting="max_noise")


def _noise(graph: GraphFigures, settings: Settings) -> Iterator[Check]:
    """A bad join. Real change can be predicted, and it changes degrees."""
    if graph.before.edges < FEWEST_EDGES_FOR_SHARES:
        return
    found, expected = graph.new_edge_auc, graph.expected_auc
    if found and expected and expected.least_gain > LEAST_USEFUL_GAIN:
        # Tomorrow's edges are harder to predict than held-out ones, so half the gain is enough.
        explained = max(0, found.most_gain) / (expected.least_gain / 2)
        noise = graph.new_known_edges * max(0, 1 - explained)
        message = (
            f"{noise:.0%} of the edges look random: the parent ranks the new ones with an AUC "
            f"of {found.value:.2f}, and real ones with {expected.value:.2f}"
        )
        yield (check := _noisy("edges that look random", noise, settings, message))
        if check.fails:
            return
    predictable = found and found.least_gain > LEAST_USEFUL_GAIN
    is_shuffled = graph.same_degree > _SHUFFLE_SAME_DEGREE and not predictable
    replaced = min(graph.new_edges, graph.lost_edges) if is_shuffled else 0
    message = (
        f"{replaced:.0%} of the edges were replaced while degrees stayed the same, as when a "
        "column is shuffled"
    )
    yield _noisy("edges that look shuffled", replaced, settings, message)


def _off_by_one(graph: GraphFigures, settings: Settings) -> Iterator[Check]:
    is_shifted = graph.off_by_one > _MOST_SHIFTED
    replaced = min(graph.new_known_edges, graph.lost_edges) if is_shifted else 0
    message = f"{replaced:.0%} of the edges were replaced, mostly by the same with an id off by one"
    yield _noisy("edges with an id off by one", replaced, settings, message)


def _placeholder(graph: GraphFigures, settings: Settings) -> Iterator[Check]:
    if graph.before.edges >= FEWEST_EDGES_FOR_SHARES:
        message = f"one vertex gained {graph.hub_gain:.0%} of the graph, as a placeholder id would"
        yield _noisy("largest gain of one vertex", graph.hub_gain, settings, message)


_GRAPH_CHECKS = (_size, _turnover, _noise, _off_by_one, _placeholder)
