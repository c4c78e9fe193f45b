"""The gate's figures beside their limits, as text."""

from dataclasses import dataclass

from line_spark.config import Settings, flag
from line_spark.store import gate
from line_spark.store.check import Check
from line_spark.store.manifest import Manifest

PASS, FAIL, NOT_JUDGED = "pass", "fail", "not judged"


@dataclass(frozen=True)
class CheckRow:
    name: str
    value: str
    limit: str
    flag: str | None
    result: str


@dataclass(frozen=True)
class CheckGroup:
    subject: str
    rows: list[CheckRow]


@dataclass(frozen=True)
class GateTable:
    groups: list[CheckGroup]
    is_on: bool
    notes: list[str]

    def count(self, *results: str) -> int:
        return sum(row.result in results for group in self.groups for row in group.rows)


def gate_settings(manifest: Manifest) -> Settings:
    """The limits that it was last judged by."""
    names = Settings().group("Quality gate")
    return Settings(**{name: value for name, value in manifest.settings.items() if name in names})


def gate_table(manifest: Manifest) -> GateTable:
    figures, settings = manifest.gate, gate_settings(manifest)
    groups = [
        CheckGroup(subject, [*map(_row, checks)])
        for subject, checks in gate.checks(figures, settings).items()
    ]
    notes = []
    if not groups:
        notes.append("This version is from a release that did not keep the gate's figures.")
    elif settings.gate == "off":
        notes.append("The gate was off. This is what it would have found.")
    elif gate.judge(figures, settings).failures != figures.failures:
        notes.append("Its status comes from a verdict under other limits, or by another release.")
    if groups and not figures.held_out_auc:
        notes.append("The graph is too small or too dense to measure a held-out AUC.")
    if groups and not manifest.parent:
        notes.append("With no parent, there are no changes in the edges and no drift to check.")
    return GateTable(groups, settings.gate != "off", notes)


def _row(check: Check) -> CheckRow:
    bounds = [("≥", check.least), ("≤", check.most)] if check.applies else []
    limits = [f"{sign} {check.form.format(each)}" for sign, each in bounds if each is not None]
    return CheckRow(
        name=check.name,
        value=check.form.format(check.value),
        limit=" ".join(limits),
        flag=check.setting and flag(check.setting),
        result=FAIL if check.fails else PASS if check.applies else NOT_JUDGED,
    )
