"""Which changes to the settings are worth a trial, and in what order."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from line_spark.config import Settings, flag
from line_spark.errors import InputError
from line_spark.inputs.times import moment_at, window_of
from line_spark.parsers import duration_of
from line_spark.preprocess.prepare import GraphStats
from line_spark.train.plan import choose_effort

Changes = Mapping[str, Any]  # new values by option; None stands for the automatic one
WEIGHTS = ("weight_transform", "half_life")  # these change the graph itself
OF_LINKS = (*WEIGHTS, "samples", "dim", "sampling_floor")  # all that moves the link vectors
OF_ORDERS = ("order", "smooth", "densify", "negatives", "learning_rate", "weight_decay")
TUNED = (*OF_LINKS, *OF_ORDERS)
_LEAST_DIM, _MOST_DIM = 16, 512
_MOST_NEGATIVES, _MOST_RATE = 45, 0.2
_DENSIFY_BELOW, _STRONG_DECAY = 16, 0.06


@dataclass(frozen=True)
class GraphTraits:
    """What decides whether a change can matter."""

    vertices: int
    arcs: int
    is_weighted: bool
    period: timedelta | None  # from the first row to --as-of, as `train` would count ages

    @classmethod
    def of(cls, stats: GraphStats, arcs: int, settings: Settings) -> "GraphTraits":
        """`settings` have the user's --as-of, and not that of a split by time."""
        totals, times = stats.totals, stats.times
        return cls(
            totals.vertices,
            arcs,
            totals.total_weight != totals.edges or settings.weight_transform == "binary",
            window_of(settings)[1] - moment_at(times.earliest) if times else None,
        )


def tunable(by_link_vectors: bool, keep: Collection[str]) -> set[str]:
    """The options that can move the score, less those that the user wants as they are."""
    kept = {name.removeprefix("--").replace("-", "_") for name in keep}
    if unknown := sorted(kept - set(TUNED)):
        raise InputError(f"--keep takes any of {', '.join(sorted(TUNED))}, but not {unknown[0]!r}.")
    return set(OF_LINKS if by_link_vectors else TUNED) - kept


def changes_from(settings: Settings, graph: GraphTraits, options: Collection[str]) -> list[Changes]:
    """The likeliest to matter come first. One that does not apply is empty, and keeps its place."""
    samples = choose_effort(graph.vertices, graph.arcs, settings, None).samples
    rate, defaults = settings.learning_rate, Settings()
    is_sparse = graph.arcs < _DENSIFY_BELOW * graph.vertices and not settings.has_types
    half_life = _shorter_half_life(settings, graph.period)

    def step(name: str, value: Any, applies: object = True) -> Changes:
        return {name: value} if applies and name in options else {}

    return [
        {
            name: getattr(defaults, name)
            for name in TUNED
            if name in options and name not in WEIGHTS
        },
        step("weight_transform", "log1p", graph.is_weighted),
        step("smooth", "off" if settings.smooth == "auto" else "auto"),
        step("order", "2" if settings.order == "both" else "both"),
        step("half_life", half_life, half_life),
        step("samples", _rounded(samples * 3)),
        step("order", "2" if settings.order == "1" else "1"),
        step("dim", settings.dim * 2, settings.dim * 2 <= _MOST_DIM),
        step("weight_transform", "binary", graph.is_weighted),
        step("samples", _rounded(samples / 3), samples > 3 * graph.arcs),
        step("densify", "off"),
        step("densify", _DENSIFY_BELOW, is_sparse),
        step("dim", settings.dim // 2, settings.dim // 2 >= _LEAST_DIM),
        step("weight_transform", "none", graph.is_weighted),
        step("weight_decay", _STRONG_DECAY),
        step("negatives", settings.negatives * 3, settings.negatives * 3 <= _MOST_NEGATIVES),
        step("learning_rate", rate * 2, rate * 2 <= _MOST_RATE),
        step("learning_rate", rate / 2),
        step("weight_decay", 0.0),
        step("negatives", 2),
        step("sampling_floor", 1.0, graph.is_weighted),
    ]


def as_flags(changes: Changes) -> str:
    def shown(name: str, value: Any) -> str:
        is_millions = name == "samples" and value and value >= 10**6
        return (
            "(default)" if value is None else f"{value / 10**6:g}M" if is_millions else str(value)
        )

    return " ".join(f"{flag(name)} {shown(name, value)}" for name, value in changes.items())


def _rounded(count: float) -> int:
    return max(1, int(float(f"{count:.2g}")))


def _shorter_half_life(settings: Settings, period: timedelta | None) -> str | None:
    if not (settings.time_col and period) or settings.weight_transform == "binary":
        return None
    now = duration_of(settings.half_life) if settings.half_life else period
    hours = round(min(now, period) / 4 / timedelta(hours=1))
    # Below a hundredth of the period, the oldest rows would weigh nothing and be dropped.
    if hours * 100 <= period / timedelta(hours=1):
        return None
    return f"{hours}h" if hours < 72 else f"{round(hours / 24)}d"
