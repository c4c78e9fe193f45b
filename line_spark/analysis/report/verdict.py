"""The top of the report: whether the version is any good, in a few figures and sentences."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from line_spark.analysis.report.gate_table import FAIL, PASS, GateTable
from line_spark.analysis.report.score_cards import BETTER, UNCLEAR, WORSE, ScoreCard, reading
from line_spark.store.check import LEAST_USEFUL_GAIN
from line_spark.store.figures import CHANCE, Auc
from line_spark.store.manifest import ACCEPTED, REJECTED, WITHDRAWN, Manifest

GOOD, DOUBTFUL, BAD, PLAIN = "good", "doubtful", "bad", "plain"
_NOTABLE_FALL = 0.01  # of the score of the version before
_TONES = {BETTER: GOOD, UNCLEAR: DOUBTFUL, WORSE: BAD}


@dataclass(frozen=True)
class Tile:
    name: str
    value: str
    detail: str
    tone: str
    error: str | None = None  # the standard error


@dataclass(frozen=True)
class Finding:
    text: str
    tone: str


@dataclass(frozen=True)
class Verdict:
    tiles: list[Tile]
    findings: list[Finding]


def verdict(
    manifest: Manifest, latest: str | None, gate: GateTable, cards: Sequence[ScoreCard]
) -> Verdict:
    tiles = [_status(manifest, latest), _gate(gate, len(manifest.gate.failures))]
    findings = [Finding(f"The gate failed: {each}.", BAD) for each in manifest.gate.failures]
    if auc := manifest.gate.held_out_auc:
        tiles.append(_held_out(auc))
        if auc.most_gain < LEAST_USEFUL_GAIN:
            text = (
                "Held-out edges rank little above non-edges. The edges may be random, or the graph "
                "may be like a tree, whose edges cannot be predicted."
            )
            findings.append(Finding(text, DOUBTFUL))
    for card in cards:
        tiles.append(_score(card))
        findings += _findings(card)
    return Verdict(tiles, findings)


def _status(manifest: Manifest, latest: str | None) -> Tile:
    status, is_published = manifest.status, manifest.version == latest
    detail = "published now" if is_published else f"{latest or 'no version'} is published"
    tone = GOOD if status == ACCEPTED else BAD if status in (REJECTED, WITHDRAWN) else PLAIN
    if status == ACCEPTED and manifest.gate.failures:
        detail, tone = f"the gate was overruled; {detail}", DOUBTFUL
    return Tile("Status", status, detail, tone)


def _gate(gate: GateTable, failures: int) -> Tile:
    """`failures` is the verdict that was recorded, which the table's limits may not give."""
    judged, failed = gate.count(PASS, FAIL), gate.count(FAIL)
    if not judged:
        return Tile("Quality gate", "no figures", "an older release wrote this version", PLAIN)
    if not gate.is_on:
        return Tile("Quality gate", "off", f"{failed} of {judged} checks would fail", DOUBTFUL)
    value, tone = ("failed", BAD) if failures else ("passed", GOOD)
    return Tile("Quality gate", value, f"{judged - failed} of {judged} checks passed", tone)


def _held_out(auc: Auc) -> Tile:
    detail = f"on {auc.edges:,} edges; chance is {CHANCE}"
    tone = GOOD if auc.least_gain > LEAST_USEFUL_GAIN else DOUBTFUL
    return Tile("Held-out AUC", f"{auc.value:.3f}", detail, tone, f"{auc.error:.3f}")


def _score(card: ScoreCard) -> Tile:
    lead = card.measures[0]
    own, best = lead.own, max(lead.baselines, key=lambda each: each.value)
    error = None if own.error is None else math.hypot(own.error, best.error or 0)
    found = reading(own.value - best.value, error)
    words = {BETTER: "above", UNCLEAR: "within the error of", WORSE: "below"}[found]
    detail = f"{words} the best baseline, {best.name}, at {card.text(best.value)}"
    tone = DOUBTFUL if card.warnings and found == BETTER else _TONES[found]
    spread = None if own.error is None else card.text(own.error)
    return Tile(lead.name, card.text(own.value), detail, tone, spread)


def _findings(card: ScoreCard) -> Iterator[Finding]:
    yield from (Finding(warning, DOUBTFUL) for warning in card.warnings)
    for each in card.contrasts[:1]:
        if each.reading == WORSE and -each.difference.value > _NOTABLE_FALL * each.other.value:
            text = f"{card.measures[0].name} is {card.text(-each.difference.value)} lower"
            yield Finding(f"{text} than that of '{each.other.name}'.", DOUBTFUL)
