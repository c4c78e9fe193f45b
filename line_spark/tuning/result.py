"""What tuning returns. `--json` prints these records, and `str` gives the table."""

import os
from dataclasses import dataclass, field
from typing import Any, Literal

from line_spark.analysis.scores import Estimate
from line_spark.config import Settings
from line_spark.fs import Location
from line_spark.printing import Printable, format_table
from line_spark.tuning.changes import WEIGHTS, as_flags
from line_spark.tuning.config_file import as_toml, require_replaceable

Verdict = Literal["improved", "not_confirmed", "no_gain", "out_of_time"]
FEWEST_RUNS = 5  # for a change to win: two of the given settings, its own, and two to confirm it
# A refresh cannot change the first three, and its gate takes other weights for a broken table.
_NEED_A_COLD_RUN = ("dim", "order", "smooth", *WEIGHTS)


@dataclass(frozen=True)
class Trial:
    """One choice of settings, scored on the half of the held-out data that chooses."""

    changes: dict[str, Any]  # to the given settings; None stands for the automatic value
    builds_on: int | None = None  # the trial, from 1, that led when this one began
    step: dict[str, Any] = field(default_factory=dict)  # how it differs from that trial
    score: Estimate | None = None  # None if it could not be trained
    gain: Estimate | None = None  # over the given settings
    seconds: float | None = None  # to train it once, from the prepared graph
    dimensions: int | None = None  # of the scored column
    led: bool = False  # it beat the best before it, and so later trials built on it
    problem: str | None = None  # why it could not win, whatever its score


@dataclass(frozen=True)
class Confirmation:
    """The last leader against the given settings, with new seeds and on the other half."""

    trial: int  # from 1
    seeds: int
    given: Estimate
    score: Estimate
    gain: Estimate


@dataclass(frozen=True)
class Tuning(Printable):
    verdict: Verdict
    changes: dict[str, Any]  # to the given settings: none, unless the verdict is "improved"
    config: dict[str, Any]  # the given settings with those changes, as the config file has them
    measure: str  # such as "NDCG@10 of query . target"
    held_out: str  # what it was measured on
    trials: list[Trial]  # the first is the given settings
    confirmation: Confirmation | None
    untried: int  # changes to the leader that the budget or the cap on trials left out
    seconds: float
    warnings: list[str] = field(default_factory=list)

    @property
    def settings(self) -> Settings:
        return Settings.parse(self.config)

    def save(self, path: "str | os.PathLike[str]", overwrite: bool = False) -> None:
        """Write the file for `train --config`. It replaces an earlier one of its kind."""
        file = Location.of(path)
        require_replaceable(file, self.settings.inputs, overwrite)
        file.write_text(as_toml(self.config, self._conclusion()))

    def __str__(self) -> str:
        """ASCII, as a cluster's logs may be."""
        rows = [
            {
                "trial": f"{number}{'*' * trial.led}",
                "settings": f"{trial.builds_on} with {as_flags(trial.step)}"
                if trial.builds_on
                else "as given",
                "score": _text(trial.score),
                "gain on 1": _text(trial.gain, "+"),
                "seconds": "-" if trial.seconds is None else f"{trial.seconds:,.1f}",
                "dimensions": str(trial.dimensions or "-"),
            }
            for number, trial in enumerate(self.trials, 1)
        ]
        problems = [
            f"Trial {number}: {trial.problem}"
            for number, trial in enumerate(self.trials, 1)
            if trial.problem
        ]
        return "\n".join(
            [
                f"The score is {self.measure}, on {self.held_out}.",
                "Standard errors are in brackets. A star marks a clear gain on the best so far.\n",
                format_table(rows, str.ljust),
                "",
                *problems,
                *self._conclusion(),
                *self.warnings,
            ]
        )

    def _conclusion(self) -> list[str]:
        lines = []
        if check := self.confirmation:
            lines.append(
                f"With new seeds and on the other half, trial {check.trial} scores "
                f"{check.score.value:.4f} against {check.given.value:.4f}: "
                f"a gain of {_text(check.gain, '+')}."
            )
        lines.append(
            {
                "improved": f"The best settings are the given ones with {as_flags(self.changes)}.",
                "not_confirmed": "That does not confirm it, so the given settings are kept.",
                "no_gain": "No change gained clearly, so the given settings are kept.",
                "out_of_time": "The budget was too short, so the given settings are kept. Trying a "
                f"change and confirming it takes {FEWEST_RUNS} runs, and one took "
                f"{self.trials[0].seconds:,.0f} s before scoring.",
            }[self.verdict]
        )
        if self.untried:
            lines.append(f"{self.untried} more change(s) did not fit in --budget or --max-trials.")
        if self.changes.keys() & _NEED_A_COLD_RUN:
            lines.append("A store that has the earlier settings needs one run with --from-scratch.")
        if self.changes.get("samples"):
            lines.append("A refresh takes all of --samples too, where it would take a fifth.")
        return lines


def _text(estimate: Estimate | None, sign: str = "") -> str:
    return f"{estimate.value:{sign}.4f} ({estimate.error:.4f})" if estimate else "-"
