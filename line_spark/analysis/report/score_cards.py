"""Scores on labels and on test edges, in the one shape that the page shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from line_spark.analysis.report.comparisons import Compared
from line_spark.analysis.scores import LabelEvaluation, LabelScores, LinkEvaluation, LinkScores

Scores = LabelScores | LinkScores
BETTER, WORSE, UNCLEAR = "better", "worse", "no clear difference"


@dataclass(frozen=True)
class Score:
    name: str  # of a version or a baseline
    value: float
    error: float | None


@dataclass(frozen=True)
class Measure:
    name: str
    own: Score
    baselines: list[Score]


@dataclass(frozen=True)
class Contrast:
    """With another version, by the leading measure, on the same vertices or users."""

    other: Score
    difference: Score  # this version's minus the other's
    reading: str


@dataclass(frozen=True)
class ScoreCard:
    title: str
    about: str
    measures: list[Measure]  # the leading one first
    contrasts: list[Contrast]
    is_percent: bool  # as `evaluate` prints them
    warnings: list[str]
    notes: list[str]

    def text(self, value: float) -> str:
        return f"{100 * value:.1f}" if self.is_percent else f"{value:.3f}"


def reading(difference: float, error: float | None) -> str:
    """A difference is real if it is over twice its error."""
    if error is None or abs(difference) <= 2 * error:
        return UNCLEAR
    return BETTER if difference > 0 else WORSE


def label_card(compared: Compared[LabelEvaluation]) -> ScoreCard:
    result, scores = compared.own, compared.own.shares[0]
    names = {"micro_f1": "Micro-F1", "macro_f1": "Macro-F1"}
    areas = {"roc_auc": "ROC-AUC", "average_precision": "Average precision"}
    about = (
        f"A classifier was fitted on {scores.labelled:.0%} of {result.vertices:,} vertices with "
        f"{result.labels:,} labels, and scored on the others. The figures are percentages."
    )
    if result.positive_label is not None:
        about += f" ROC-AUC and average precision are those of '{result.positive_label}'."
    if unknown := result.labelled_vertices - result.known_vertices:
        about += f" {unknown:,} more labelled ids have no vector."
    # With a rare class, F1 is high for a classifier that never finds it.
    names = names | areas if result.positive_label is None else areas | names
    names = {key: name for key, name in names.items() if getattr(scores.scores[0], key)}
    pairs = [(each.shares[0].scores[1], each.shares[0].difference) for each in compared.pairs]
    return ScoreCard(
        "Scores on labels",
        about,
        _measures(names, scores.scores[0], scores.baselines),
        _contrasts(next(iter(names)), pairs),
        is_percent=True,
        warnings=[],
        notes=compared.skipped,
    )


def link_card(compared: Compared[LinkEvaluation]) -> ScoreCard:
    result, k = compared.own, compared.own.k
    names = {
        "recall": f"Recall@{k}",
        "ndcg": f"NDCG@{k}",
        "mrr": "MRR",
        "hits": f"Hits@{k}",
        "auc": "AUC",
    }
    about = (
        f"{result.users:,} of {result.test_users:,} test users were scored, with {result.links:,} "
        f"links. This version can rank {result.coverage[0].links:.1%} of those, and its lists "
        f"cover {result.scores[0].catalogue:.1%} of the catalogue."
    )
    results = [result, *compared.pairs]
    pairs = [(each.scores[1], each.difference) for each in results if each.difference]
    return ScoreCard(
        "Scores on test edges",
        about,
        _measures(names, result.scores[0], result.baselines),
        _contrasts("recall", pairs),
        is_percent=False,
        warnings=[*dict.fromkeys(warning for each in results for warning in each.warnings)],
        notes=compared.skipped,
    )


def _measures(names: dict[str, str], own: Scores, baselines: Sequence[Scores]) -> list[Measure]:
    """`names` has each measure's title, by its field."""
    return [
        Measure(name, _score(own, key), [_score(each, key) for each in baselines])
        for key, name in names.items()
    ]


def _contrasts(key: str, pairs: Sequence[tuple[Scores, Scores | None]]) -> list[Contrast]:
    scored = [
        (_score(other, key), _score(difference, key))
        for other, difference in pairs
        if difference and getattr(difference, key)
    ]
    return [Contrast(other, gap, reading(gap.value, gap.error)) for other, gap in scored]


def _score(scores: Scores, key: str) -> Score:
    estimate = getattr(scores, key)
    return Score(scores.name, estimate.value, estimate.error)
